"""The command line that makes the same export or comparison as the tab, for the user to copy."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import DEFAULT_OPSET, InputSpec, Options

# cmd or PowerShell acts on these even between double quotes, and each has another way to escape them.
_ACTIVE_ON_WINDOWS = re.compile('["%!$`“”„]')


def command_line(
    source: str, output: str, options: Options, compared: str | None = None, windows: bool = os.name == "nt"
) -> str:
    """The command that exports, or compares with that ONNX file. It suits a POSIX shell, or cmd and PowerShell."""
    if awkward := [name for name in (*options.rename.values(), *options.metadata) if "=" in name]:
        raise ExportError(f"The command cannot give the name '{awkward[0]}'. Choose one without '='.")
    words = ["tb-onnx-names", "compare" if compared else "export"]
    for path in filter(None, [source, compared]):
        words.append(os.path.join(".", path) if path.startswith("-") else path)
    for flag, values in {"-o": [output], **_values_by_flag(options)}.items():
        for value in values:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    if compared:
        # A comparison makes no nodes, so its command has no such flag.
        options = replace(options, extensions=False)
    words += _switches(options)
    return " ".join(map(_for_windows if windows else _for_posix, words))


def _values_by_flag(options: Options) -> dict[str, Sequence[str]]:
    """A flag is written once for each of its values."""
    return {
        "--weights": [options.weights] if options.weights else [],
        "--signature": [options.signature] if options.signature else [],
        "--shape": [_shape_text(spec) for spec in options.input_signature],
        "--input": options.inputs,
        "--output": options.outputs,
        "--rename": [f"{old}={new}" for old, new in options.rename.items()],
        "--channels-first": options.channels_first,
        "--metadata": [f"{key}={text}" for key, text in options.metadata.items()],
        "--precision": [options.precision] if options.precision else [],
        "--max-error": [str(options.max_error)] if options.max_error else [],
        "--keep-float": options.keep_float,
        "--sample": [options.sample] if options.sample else [],
        "--opset": [str(options.opset)] if options.opset != DEFAULT_OPSET else [],
        "--import": options.imports,
    }


def _switches(options: Options) -> list[str]:
    switches = {
        "--untrained": options.untrained,
        "--averaged": options.averaged is True,
        "--no-averaged": options.averaged is False,
        "--extensions": options.extensions,
        "--profile": options.profile,
        "--no-optimize": not options.optimize,
        "--no-verify": not options.verify,
        "--trust-code": options.trust_code,
    }
    return [flag for flag, is_on in switches.items() if is_on]


def _shape_text(spec: InputSpec) -> str:
    if spec.shape is None and spec.dtype:
        return f"{spec.name}:{spec.dtype}"
    dims = ",".join("?" if dim is None else str(dim) for dim in spec.shape or ())
    return f"{spec.name}={dims}:{spec.dtype}" if spec.dtype else f"{spec.name}={dims}"


def _for_windows(word: str) -> str:
    if _ACTIVE_ON_WINDOWS.search(word) or not word.isprintable():
        raise ExportError(f"No command can pass '{word}' in both cmd and PowerShell. Export it here, or from Python.")
    # PowerShell splits a bare word at its dot or colon if it starts with a dash.
    if re.fullmatch(r"[\w-]+|[\w./\\][\w./\\:-]*", word, re.ASCII):
        return word
    # A program halves the backslashes that stand before a quote.
    backslashes = len(word) - len(word.rstrip("\\"))
    return '"' + word + "\\" * backslashes + '"'


def _for_posix(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # A terminal acts on a pasted control character even between quotes.
    plain = [byte for byte in range(0x20, 0x7F) if chr(byte) not in "'\\!"]
    return "$'" + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(word)) + "'"
