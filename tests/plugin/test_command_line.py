import argparse
import shlex
from dataclasses import replace

import pytest

from tb_onnx_names.cli import compare_command, flags
from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import Options
from tb_onnx_names.plugin.command_line import command_line


def test_on_windows_the_command_suits_cmd_and_powershell():
    options = Options.of(input_signature=["x=batch,3:int32"], outputs=["it's a & b", "-a.b"], averaged=False)
    assert command_line("C:\\my logs\\", "logs\\fit.onnx", options, windows=True) == (
        r"""tb-onnx-names export "C:\my logs\\" -o logs\fit.onnx --shape "x=batch,3:int32" --output "it's a & b" """
        '"--output=-a.b" --no-averaged'
    )


@pytest.mark.parametrize("name", ['a" & b', "%PATH%", "$(id)", "a`b", "a!b!", "“a”", "a\nb"])
def test_a_name_that_either_of_them_would_act_on_is_refused(name):
    with pytest.raises(ExportError, match="both cmd and PowerShell"):
        command_line("logs", "model.onnx", Options.of(outputs=[name]), windows=True)


def test_the_command_of_a_comparison_parses_to_the_tabs_settings_also_with_text_extensions_ticked():
    picked = Options.of(weights="w.keras", sample="rows.npz", signature="s", averaged=False, imports=["m"])
    options = replace(picked, inputs=("a",), outputs=("b",), max_error=0.007, profile=True, trust_code=True)
    command = command_line("logs", "named.onnx", replace(options, extensions=True), "theirs.onnx", windows=False)
    parser = argparse.ArgumentParser()
    compare_command.add_parser(parser.add_subparsers())
    args = parser.parse_args(shlex.split(command)[1:])
    assert (args.source, args.file, args.named) == ("logs", "theirs.onnx", "named.onnx")
    assert Options.of(**flags.given_options(args)) == options
