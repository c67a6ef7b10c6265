"""The options that a request stands for. They name no file: the worker is given those apart."""

from dataclasses import replace

import msgspec

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import InputSpec, Options, parse_dims
from tb_onnx_names.plugin.protocol import ExportRequest
from tb_onnx_names.plugin.settings import Settings

_FILES = ("run", "checkpoint", "version", "compared", "sample", "side_version")
_INPUTS = ("declared", "shapes", "dtypes")


def options_of(request: ExportRequest, settings: Settings) -> Options:
    # The request's other fields are named as the options are.
    given = {name: value for name, value in msgspec.structs.asdict(request).items() if name not in _FILES + _INPUTS}
    given["input_signature"] = _input_signature(request)
    # The page knows a port by the model's name. In this option the file's name counts first, as when two are swapped.
    given["channels_first"] = [request.rename.get(name, name) for name in request.channels_first]
    given["max_error"] = parse_max_error(request.max_error)
    return Options.of(**given, imports=settings.imports, trust_code=settings.trust_code)


def parse_max_error(text: str) -> float | None:
    """Reads `0.01` or `1%`. None for an empty field."""
    bare = text.strip()
    if not bare:
        return None
    try:
        # The division would turn 0.7% into 0.006999999999999999.
        number = float(bare.removesuffix("%").rstrip() + "e-2" if bare.endswith("%") else bare)
        return Options.of(max_error=number).max_error
    except (ValueError, ExportError):
        raise ExportError(f"'{bare}' cannot be the largest error. Give a number above 0, such as 0.01 or 1%.") from None


def _input_signature(request: ExportRequest) -> list[InputSpec]:
    specs = {spec.name: spec for spec in map(InputSpec.parse, request.declared)}
    for name, text in request.shapes.items():
        specs[name] = replace(specs.get(name, InputSpec(name, None)), shape=parse_dims(text, name))
    for name, dtype in request.dtypes.items():
        specs[name] = replace(specs.get(name, InputSpec(name, None)), dtype=dtype)
    return list(specs.values())
