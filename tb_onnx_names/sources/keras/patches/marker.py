"""A marker holds a place in a traced graph. It becomes a composite, or the ops of a twin, as the graph is flattened."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

MARKER = "PyFuncStateless"
"""The type of its op, which takes any inputs and outputs. It is never run."""


def marker(graph: tf.Graph, name: str, inputs: Sequence[tf.Tensor], dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
    """The outputs of a new marker, one of each of `dtypes`."""
    attrs = {
        "Tin": AttrValue(list={"type": [tensor.dtype.as_datatype_enum for tensor in inputs]}),
        "Tout": AttrValue(list={"type": [dtype.as_datatype_enum for dtype in dtypes]}),
        "token": AttrValue(s=b""),
    }
    return graph._create_op_internal(MARKER, inputs, name=name, attrs=attrs).outputs
