import re
from pathlib import Path
from typing import is_typeddict

import pytest

from tb_onnx_names.mapping import schema as model
from tb_onnx_names.mapping.review import Finding
from tb_onnx_names.plugin.request import ExportRequest

PROTOCOL = (Path(__file__).parents[2] / "frontend/src/protocol.ts").read_text(encoding="utf-8")
SHARED = [*filter(is_typeddict, vars(model).values()), Finding, ExportRequest]


@pytest.mark.parametrize("shared", SHARED)
def test_the_page_declares_the_fields_that_python_does(shared):
    body = re.search(rf"interface {shared.__name__} {{(.*?)\n}}", PROTOCOL, re.DOTALL)[1]
    assert set(re.findall(r"^  (\w+)\??:", body, re.MULTILINE)) == set(shared.__annotations__)
