import pytest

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
