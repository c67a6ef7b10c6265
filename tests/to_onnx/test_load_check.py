"""A file that would not load is refused, with a remedy."""

import onnx
import pytest

from tb_onnx_names.errors import ExportError
from tb_onnx_names.to_onnx.ir.skeleton import Skeleton
from tb_onnx_names.to_onnx.load_check import check_loads


@pytest.mark.parametrize(("opset", "remedy"), [(22, "'wave', a Tan of opset 22.* --opset 21"), (18, "another --opset")])
def test_a_node_without_a_kernel_is_refused(opset, remedy):
    text = f'<ir_version: 10, opset_import: ["" : {opset}]> g (double[2] x) => (double[2] y) {{ [wave] y = Tan(x) }}'
    with pytest.raises(ExportError, match=remedy):
        check_loads(Skeleton(onnx.parser.parse_model(text), ()))
