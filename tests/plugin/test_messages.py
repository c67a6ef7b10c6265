import argparse
import re
from pathlib import Path

from tb_onnx_names.cli.flags import add_export_flags
from tb_onnx_names.plugin.messages import for_the_tab
from tb_onnx_names.plugin.settings import Settings

PAGE = Path(__file__).parents[2] / "frontend/src/components"


def test_every_flag_of_an_export_is_reworded_as_a_control_that_the_page_has(tmp_path):
    add_export_flags(parser := argparse.ArgumentParser(add_help=False))
    flags = set(re.findall(r"--[a-z-]+", parser.format_usage())) - {"--json", "--verbose"}
    settings = Settings((), (), (), False, frozenset(), tmp_path, 1, 1)
    message = for_the_tab(" and ".join(flags), settings)
    assert set(re.findall(r"--[a-z_-]+", message)) == {"--onnx_names_import", "--onnx_names_trust_code"}
    page = "".join(path.read_text(encoding="utf-8") for path in PAGE.rglob("*.tsx"))
    assert [control for control in re.findall("“(.*?)”", message) if control not in page] == []
