"""`log_model` and `Callback`, which make any run exportable, with no need for the model's code at export time."""

from tb_onnx_names.logging_models.callback import Callback
from tb_onnx_names.logging_models.log import log_model

__all__ = ["Callback", "log_model"]
