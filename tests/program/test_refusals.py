import re

from tensorflow.core.framework.op_def_pb2 import OpList
from tensorflow.python.client import pywrap_tf_session

from tb_onnx_names.program.program import Op
from tb_onnx_names.program.refusals import danger_of


def test_every_op_of_tensorflow_that_takes_a_path_or_an_address_is_unsafe():
    ops = OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())).op
    place = re.compile(r"file|path$|dir$|directory|prefix|url|address|_source")
    reaching = [op.name for op in ops if any(place.search(each.name) for each in (*op.attr, *op.input_arg))]
    assert "ReadFile" in reaching
    assert [name for name in reaching if not danger_of(Op("", name, "", (), ()))] == []
