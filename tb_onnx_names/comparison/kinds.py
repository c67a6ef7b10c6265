"""What an op or a node does, in words that TensorFlow's types and ONNX's share. It only ever settles a tie."""

import functools
import re

_BY_PATTERN = (
    ("convolution", re.compile(r"Conv(?!ert)")),
    ("product", re.compile(r"MatMul|Gemm|Einsum|Attention")),
    ("loop", re.compile(r"LSTM|GRU|RNN|^While|^Loop|^Scan")),
    ("mean", re.compile(r"Mean$|AvgPool|AveragePool")),
    ("Max", re.compile(r"MaxPool")),
    ("Resize", re.compile(r"Resize|Upsample")),
    ("BatchNormalization", re.compile(r"BatchNorm")),
    ("LayerNormalization", re.compile(r"LayerNorm|RMSNorm")),
)
_DECORATION = re.compile(r"^(Keras|QLinear|Reduce|Bias|Real|Logical|Strided|Mirror|Resource)|V\d$")
_AS_ONNX = {
    "Select": "Where",
    "Maximum": "Max",
    "Minimum": "Min",
    "Relu6": "Clip",
    "ClipByValue": "Clip",
    "Pack": "Concat",
    "ExpandDims": "Unsqueeze",
    "AddN": "Sum",
    "Lookup": "LabelEncoder",
}


@functools.cache
def kind_of(op_or_node_type: str) -> str:
    for kind, pattern in _BY_PATTERN:
        if pattern.search(op_or_node_type):
            return kind
    bare = _DECORATION.sub("", op_or_node_type)
    return _AS_ONNX.get(bare, bare)


def is_heavy(op_or_node_type: str) -> bool:
    """Whether it is the main work of its layer, into which converters fuse what comes before and after it."""
    return kind_of(op_or_node_type) in ("convolution", "product", "loop")
