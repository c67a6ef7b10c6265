"""The layers of Keras 2 and of HDF5 files that name functions, or hold their code, in plain strings and lists."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tb_onnx_names.program.program import Op
from tb_onnx_names.program.refusals import danger_of
from tb_onnx_names.sources.keras.builtin_code import only_computes, tensorflow_symbol

_FUNCTIONS_OF_A_LAMBDA = {"function": "module", "output_shape": "output_shape_module", "mask": "mask_module"}
"""The key of each, and that of its module. `<key>_type` says whether it is a name or code."""


def named_functions(class_name: str, config: Any) -> Iterator[tuple[str | None, str]]:
    """The module and the name of each function that a `Lambda` layer names."""
    if class_name == "Lambda":
        for key, module in _FUNCTIONS_OF_A_LAMBDA.items():
            if config.get(f"{key}_type") == "function":
                yield config.get(module), config[key]


def reason_for_trust(class_name: str, config: Any) -> str | None:
    """What the layer does that needs trust, if anything."""
    if class_name == "Lambda" and _holds_code(config):
        return "holds a Python lambda"
    if class_name in ("TFOpLambda", "SlicingOpLambda") and not only_computes(tensorflow_symbol(config["function"])):
        return f"calls 'tf.{config['function']}', which may do more than compute"
    if class_name == "TensorFlowOpLayer":
        op = Op("", config["node_def"]["op"], "", (), ())
        if tf.Graph().op_def_for_type(op.type).is_stateful or danger_of(op):
            return f"runs the op {op.type}, which may do more than compute"
    if class_name in ("ClassMethod", "InstanceMethod", "InstanceProperty"):
        return "calls a method by its name"
    return None


def _holds_code(config: Any) -> bool:
    if any(config.get(f"{key}_type") == "lambda" for key in _FUNCTIONS_OF_A_LAMBDA):
        return True
    return config.get("function_type") != "function" and not _is_keras_3_function(config["function"])


def _is_keras_3_function(value: Any) -> bool:
    """Such a one is checked as an object. Keras 2 holds the code of a lambda in a list, or in a `__tuple__`."""
    return isinstance(value, dict) and "class_name" in value and value["class_name"] != "__tuple__"
