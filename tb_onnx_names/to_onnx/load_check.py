"""The checks that every file passes, verified or not: ONNX's checker, and loading in ONNX Runtime."""

import re

import onnx

from tb_onnx_names.checks import runtime
from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import DEFAULT_OPSET
from tb_onnx_names.to_onnx.ir.skeleton import Skeleton

_REJECTIONS: tuple[type[Exception], ...] = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    *runtime.RUNTIME_ERRORS,
)
_MISSING_KERNEL = re.compile(r"implementation for (?P<type>\w+)\((?P<opset>\d+)\) node with name '(?P<name>.*)'")


def check_loads(skeleton: Skeleton) -> None:
    model = skeleton.without_weights()
    try:
        onnx.checker.check_model(model, full_check=True)
        runtime.session(model)
    except _REJECTIONS as error:
        raise ExportError(_explained(str(error).strip())) from error


def _explained(complaint: str) -> str:
    missing = _MISSING_KERNEL.search(complaint)
    if missing and int(missing["opset"]) > DEFAULT_OPSET:  # ONNX has revised the node, and the runtime lags behind.
        return (
            f"The installed ONNX Runtime has no {missing['type']} of opset {missing['opset']} for the node "
            f"'{missing['name']}'. No file was written. Try --opset {int(missing['opset']) - 1} or earlier."
        )
    return (
        f"The converted model would not load, so it was not written: {complaint}\n"
        "Try another --opset, or cut the node that is named here away with --input or --output."
    )
