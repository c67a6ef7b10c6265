"""Tells the user's scopes from those that TensorFlow opens, by the names and types of ops alone.

The outline of a logged graph and the export both go by these rules. The outline may not import TensorFlow.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from tb_onnx_names.mapping.schema import is_within, scopes_down_to

_OWN = re.compile(
    r"(Stateful)?PartitionedCall|while|switch_case|indexed_case|Assert\w*|assert_\w+|Initializer|Tensordot|Gelu"
    r"|TensorArray\w*|\w+ZeroState|ReadVariableOp|Read|ExpandDims|None_Lookup|\w+_table_Lookup"
    r"|Ragged[A-Z]\w+|StringSplit|SequenceMask|(stateless_)?(random_uniform|random_normal|truncated_normal)|MatVec"
    r"|stateless_dropout|linspace|meshgrid|boolean_mask|ReduceLogSumExp|reduce_variance|reduce_std|count_nonzero"
    r"|sufficient_statistics|required_space_to_batch_paddings|squeeze_batch_dims|matrix_transpose"
)
"""Scopes that only TensorFlow's own functions open."""

_OWN_UNLESS_A_LAYER = re.compile(r"Conv[123]D|Repeat|eye")
"""TensorFlow opens these too. But TFLearn calls its layers `Conv2D`, and TF-Slim puts whole blocks in a `Repeat`."""

_FUNCTION_NAMES = frozenset({
    "truediv", "div", "stack", "unstack", "zeros", "ones", "zeroslike", "oneslike", "tofloat", "cond", "convolution",
    "tensordot", "depthwise", "maxpool2d", "avgpool2d", "leakyrelu", "clipbyvalue", "clipbynorm", "l2normalize",
    "embeddinglookup", "logisticloss",
})  # fmt: skip
"""What TensorFlow names the result of a function of its own, where that is not the op's type."""

_OWN_IF_HOLDING = {
    **{name: {"while"} for name in ("map", "scan", "foldl", "foldr")},
    "cond": {"Switch", "Merge"},
    "case": {"cond"},
    "batchnorm": {"Rsqrt"},
    "moments": {"StopGradient", "SquaredDifference"},
    "dropout": {"random_uniform"},
    "einsum": {"Einsum"},
    "conv1d": {"ExpandDims"},
    "conv1d_transpose": {"ExpandDims"},
    "convolution": {"ExpandDims", "SpaceToBatchND"},
    "depthwise": {"SpaceToBatchND"},
    "separable_conv2d": {"depthwise"},
    "MaxPool1d": {"ExpandDims"},
    "AvgPool1D": {"ExpandDims"},
    "resize": {"ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea", "ScaleAndTranslate"},
    "norm": {"Sqrt"},
}
"""Names that users give their scopes too, with the ops that show TensorFlow's function to have opened one."""

_NUMBER = re.compile(r"(_\d+)+$")
_INLINED_BODY = re.compile(r"/(?:body|cond|then|else)/_\d+/")
_INLINED_EDGE = re.compile(r"^(?:Func/)?(.*)/[^/]+/_\d+$")

_ARGUMENT_TYPES = frozenset({"Const", "Capture", "ReadVariableOp", "Enter", "Switch"})
"""These only hand a value to another op. A folder with nothing else is no scope."""
_HELPER_TYPES = _ARGUMENT_TYPES | {"Identity", "Placeholder", "Pack", "Shape", "Cast", "Range", "Rank"}
"""What TensorFlow makes to prepare an op's arguments, in a folder that is named like the op."""
_LAYER_TYPES = frozenset({"Variable", "MatMul"})
_SIGNS_OF_A_LAYER = _LAYER_TYPES | {"BiasAdd", "Relu", "Relu6", "FusedBatchNorm", "FusedBatchNormV3"}
"""No function of `_OWN_UNLESS_A_LAYER` makes one of these. A frozen graph has no variables to go by."""


class NamedOp(NamedTuple):
    name: str
    type: str
    """TensorFlow's type, except that every kind of variable is a `Variable`, a variable that a function captured is
    a `Capture`, and a conditional or a loop is an `If` or a `While`, stateless or not."""


def scopes_by_name(ops: Iterable[NamedOp]) -> dict[str, str]:
    """The scope of each op, by the op's name. A scope here still begins with the top scope, if there is one.

    A *folder* is any beginning of a name, such as `a/b` of `a/b/c`. Only the user's folders become part of a scope.
    """
    traced = {op.name: NamedOp(_name_as_traced(op), op.type) for op in ops}
    by_name = {op.name: op for op in traced.values()}
    # For each folder of the names: the stems of what lies directly in it, and the types of all ops below it.
    children: dict[str, set[str]] = defaultdict(set)
    types: dict[str, set[str]] = defaultdict(set)
    for op in traced.values():
        # Freezing turns a read into an Identity, and leaves its name.
        op_type = "ReadVariableOp" if stem(op.name) == "ReadVariableOp" else op.type
        for folder, child in pairwise(scopes_down_to(op.name)):
            children[folder].add(stem(child))
            types[folder].add(op_type)

    scopes = {"": ""}
    for folder in children:
        parent, _, last = folder.rpartition("/")
        scopes[folder] = scopes.get(parent, "")
        if _is_users(folder, children[folder], types[folder], by_name.get(folder)):
            scopes[folder] = f"{scopes[folder]}/{last}".strip("/")
    # An op that is named like a scope is that scope's result: `with tf.name_scope("a") as s: tf.identity(x, name=s)`.
    homes = {name: op.name if op.name in scopes else op.name.rpartition("/")[0] for name, op in traced.items()}
    return {name: scopes.get(folder, "") for name, folder in homes.items()}


def top_scope(computing: set[str]) -> str:
    """The one scope that holds all of `computing` and has scopes below it. Empty if there is no such scope."""
    tops = {scope.partition("/")[0] for scope in computing}
    return tops.pop() if len(tops) == 1 and computing != tops else ""


def below(scope: str, top: str) -> str:
    """The scope's path without the top scope."""
    return scope[len(top) + 1 :] if top and is_within(scope, top) else scope


def is_users_name(name: str, op_type: str) -> bool:
    """TensorFlow names an op after its type, or after the Python function or operator that made it."""
    name, kind = stem(name).replace("_", "").lower(), op_type.lower()
    return name not in _FUNCTION_NAMES and name not in (kind, re.sub(r"^batch|v\d$", "", kind))


def stem(name: str) -> str:
    """The last part of a name, without the number that TensorFlow adds to tell ops apart: `a/mul_2` gives `mul`."""
    return _NUMBER.sub("", name.rpartition("/")[2])


def name_within(outer: str, name: str) -> str:
    """The name of an op in the body of the op `outer`, without the scope of `outer`, which it repeats.

    It may repeat only the end of `outer`, because importing a graph puts a prefix on `outer` and not on its body.
    """
    while outer and not name.startswith(outer + "/"):
        outer = outer.partition("/")[2]
    return name[len(outer) + 1 :] if outer else name


def _is_users(folder: str, children: set[str], types: set[str], namesake: NamedOp | None) -> bool:
    """Whether the user opened this folder. `namesake` is the op that has the folder's own name, if any."""
    name = stem(folder)
    if _OWN.fullmatch(name) or children & _OWN_IF_HOLDING.get(name, set()):
        return False
    if _OWN_UNLESS_A_LAYER.fullmatch(name) and types.isdisjoint(_SIGNS_OF_A_LAYER):
        return False
    if namesake is None:
        return not types <= _ARGUMENT_TYPES
    # TensorFlow makes an op's constant arguments and its reads of variables in a scope of the op's name.
    if namesake.type in ("Variable", "Capture") or types <= _HELPER_TYPES:
        return False
    holds_a_layer = namesake.type not in ("If", "While") and not types.isdisjoint(_LAYER_TYPES)
    return holds_a_layer or is_users_name(namesake.name, namesake.type)


def _name_as_traced(op: NamedOp) -> str:
    """Undoes the names that freezing gives when it inlines functions: `Func/f/input/_3`, `while/body/_1/while/add`."""
    if "/_" not in op.name:
        return op.name
    name, *inner = _INLINED_BODY.split(_INLINED_EDGE.sub(lambda edge: f"{edge[1]}/{op.type}", op.name))
    for part in inner:
        name = f"{name}/{name_within(name, part)}"
    return name
