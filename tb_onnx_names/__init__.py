"""Export TensorBoard runs to ONNX with their names, and bring ONNX back into TensorFlow.

TensorBoard imports this package at start, so every name that needs TensorFlow or ONNX is imported on first use.
"""

import importlib
from typing import Any

from tb_onnx_names.errors import ChoiceError, ExportError, UnsupportedOpsError, VerificationError

_HOMES = {
    "export": "pipeline",
    "ExportResult": "pipeline",
    "compare": "comparison",
    "CompareResult": "comparison",
    "log_model": "sources.logged.log",
    "Callback": "sources.logged.callback",
    "prepare": "backend",
    "run_model": "backend",
    "run_node": "backend",
    "supports_device": "backend",
    "register_handler": "backend",
}

__all__ = ["ChoiceError", "ExportError", "UnsupportedOpsError", "VerificationError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
