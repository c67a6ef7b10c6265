"""The refusals of a stored model that names code. `layer` is a layer's path, and empty or None for the model."""

from tb_onnx_names.errors import ExportError
from tb_onnx_names.sources.keras.code import NO_MODULE, plain_name


class NeedsCode(ExportError):
    """The configuration names code that is missing or not trusted. A setting that only training uses can do without."""


def untrusted(layer: str | None, what: str) -> NeedsCode:
    """`what` completes the sentence, such as "holds a Python lambda"."""
    return NeedsCode(
        f"{called(layer)} {what}, so loading it would run code from the file. If you trust whoever wrote the file, "
        "pass --trust-code (--onnx_names_trust_code to TensorBoard). A model that was logged with "
        "tb_onnx_names.log_model needs no trust."
    )


def missing(layer: str | None, kind: str, name: str, module: str | None, trusted: bool) -> NeedsCode:
    home = "" if module in NO_MODULE else f" of the module '{module}'"
    trust = "" if trusted else " Without --trust-code, no module that the file names is imported."
    return NeedsCode(
        f"{called(layer)} needs the {kind} '{plain_name(name)}'{home}, and the file does not hold its code. "
        "Name the module that defines it with --import (custom_objects in Python, --onnx_names_import for "
        f"TensorBoard), or log the model with tb_onnx_names.log_model.{trust}"
    )


def called(layer: str | None) -> str:
    return f"Layer '{layer}'" if layer else "The model"
