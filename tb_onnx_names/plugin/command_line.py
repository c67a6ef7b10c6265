"""The command line that makes the same export as the tab, for the user to copy."""

import os
import shlex

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import DEFAULT_OPSET, InputSpec, Options


def export_command_line(source: str, output: str, options: Options) -> str:
    """The command that makes this export, quoted for a POSIX shell."""
    if awkward := [new for new in options.rename.values() if "=" in new]:
        raise ExportError(f"--rename cannot give the name '{awkward[0]}'. Choose one without '='.")
    words = ["tb-onnx-names", "export", os.path.join(".", source) if source.startswith("-") else source]
    for flag, values in {
        "-o": [output],
        "--weights": [options.weights] if options.weights else [],
        "--signature": [options.signature] if options.signature else [],
        "--shape": [_shape_text(spec) for spec in options.input_signature],
        "--input": options.inputs,
        "--output": options.outputs,
        "--rename": [f"{old}={new}" for old, new in options.rename.items()],
        "--opset": [str(options.opset)] if options.opset != DEFAULT_OPSET else [],
        "--import": options.imports,
    }.items():
        for value in values:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    switches = {
        "--untrained": options.untrained,
        "--no-optimize": not options.optimize,
        "--no-verify": not options.verify,
        "--trust-code": options.trust_code,
    }
    return " ".join(map(_quoted, words + [flag for flag, on in switches.items() if on]))


def _shape_text(spec: InputSpec) -> str:
    return f"{spec.name}={','.join('?' if dim is None else str(dim) for dim in spec.shape or ())}"


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # A terminal acts on a pasted control character even between quotes.
    plain = [byte for byte in range(0x20, 0x7F) if chr(byte) not in "'\\!"]
    return "$'" + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(word)) + "'"
