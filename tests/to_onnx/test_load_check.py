"""A file that would not load is refused, with a remedy."""

import onnx
import pytest

from tb_onnx_names.errors import ExportError
from tb_onnx_names.to_onnx.ir.skeleton import Skeleton
from tb_onnx_names.to_onnx.load_check import check_loads


@pytest.mark.parametrize(
    ("opset", "remedy"), [(19, "AveragePool of opset 19.*'pool'.* --opset 18"), (18, "another --opset")]
)
def test_a_node_without_a_kernel_is_refused(opset, remedy):
    node = "[pool] y = AveragePool<kernel_shape = [1]>(x)"
    text = f'<ir_version: 9, opset_import: ["" : {opset}]> g (double[1, 1, 2] x) => (double[1, 1, 2] y) {{ {node} }}'
    with pytest.raises(ExportError, match=remedy):
        check_loads(Skeleton(onnx.parser.parse_model(text), ()))
