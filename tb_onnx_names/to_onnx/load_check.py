"""The checks that every file passes, verified or not: ONNX's checker, and loading in ONNX Runtime."""

import onnx

from tb_onnx_names.checks import runtime
from tb_onnx_names.errors import ExportError
from tb_onnx_names.to_onnx.ir.skeleton import Skeleton

_REJECTIONS: tuple[type[Exception], ...] = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    *runtime.RUNTIME_ERRORS,
)


def check_loads(skeleton: Skeleton) -> None:
    model = skeleton.without_weights()
    try:
        onnx.checker.check_model(model, full_check=True)
        runtime.session(model)
    except _REJECTIONS as error:
        raise ExportError(
            f"The converted model would not load, so it was not written: {str(error).strip()}\n"
            "Try another --opset, or cut the node that is named here away with --input or --output."
        ) from error
