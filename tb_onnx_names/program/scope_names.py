"""The user's scopes, told from the names of ops, for graphs that carry nothing better."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tb_onnx_names.mapping.schema import is_within, scopes_down_to
from tb_onnx_names.program.edit import after, downstream, folder_of, join, readers, rewritten, stem
from tb_onnx_names.program.program import Op, walk

_OWN = re.compile(
    r"(Stateful)?PartitionedCall|while|switch_case|indexed_case|Assert\w*|assert_\w+|Initializer|Tensordot|Gelu"
    r"|TensorArray\w*|\w+ZeroState|ReadVariableOp|Read|Conv[123]D|ExpandDims|Repeat|None_Lookup|\w+_table_Lookup"
    r"|Ragged[A-Z]\w+|StringSplit|SequenceMask|(stateless_)?(random_uniform|random_normal|truncated_normal)|MatVec"
    r"|stateless_dropout|eye|linspace|meshgrid|boolean_mask|ReduceLogSumExp|reduce_variance|reduce_std|count_nonzero"
    r"|sufficient_statistics|required_space_to_batch_paddings|squeeze_batch_dims|matrix_transpose"
)
"""Scopes that only TensorFlow's own functions open."""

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

_INLINED_BODY = re.compile(r"/(?:body|cond|then|else)/_\d+/")
_INLINED_EDGE = re.compile(r"^(?:Func/)?(.*)/[^/]+/_\d+$")

_ARGUMENT_TYPES = frozenset({"Const", "ReadVariableOp", "Enter", "Switch"})
_HELPER_TYPES = _ARGUMENT_TYPES | {"Identity", "Placeholder", "Pack", "Shape", "Cast", "Range", "Rank"}
_LAYER_TYPES = frozenset({"Variable", "MatMul"})


def scopes_by_name(ops: Iterable[Op]) -> dict[str, str]:
    """The scope of each op, by the op's name. It holds the top scope still."""
    everything = list(walk(ops))
    names = {op.name: _as_traced(op) for op in everything}
    by_name = {names[op.name]: op for op in everything}
    children: dict[str, set[str]] = {}
    types: dict[str, set[str]] = {}
    for op in everything:
        paths = [*scopes_down_to(names[op.name])]
        for folder, child in zip(paths, paths[1:], strict=False):
            children.setdefault(folder, set()).add(stem(child))
            types.setdefault(folder, set()).add(_role(op))

    def is_users(folder: str) -> bool:
        name, namesake = stem(folder), by_name.get(folder)
        if _OWN.fullmatch(name) or children[folder] & _OWN_IF_HOLDING.get(name, set()):
            return False
        # TensorFlow makes an op's constant arguments and its reads of variables in a scope of the op's name.
        if namesake:
            is_function = not is_named_by_user(namesake) and (namesake.bodies or not types[folder] & _LAYER_TYPES)
            return not (is_function or namesake.type == "Variable" or types[folder] <= _HELPER_TYPES)
        return not types[folder] <= _ARGUMENT_TYPES

    scopes = {"": ""}
    for folder in children:
        outer = scopes.get(folder_of(folder), "")
        scopes[folder] = join(outer, folder.rpartition("/")[2]) if is_users(folder) else outer
    # An op that is named like a scope is that scope's result: `with tf.name_scope("a") as s: tf.identity(x, name=s)`.
    return {op: scopes.get(name if name in scopes else folder_of(name), "") for op, name in names.items()}


def _as_traced(op: Op) -> str:
    """Undoes the names that freezing gives when it inlines functions: `Func/f/input/_3`, `while/body/_1/while/add`."""
    if "/_" not in op.name:
        return op.name
    name, *inner = _INLINED_BODY.split(_INLINED_EDGE.sub(lambda edge: join(edge[1], op.type), op.name))
    for part in inner:
        name = join(name, after(name, part))
    return name


def is_named_by_user(op: Op) -> bool:
    """TensorFlow names an op after its type, or after the Python function or operator that made it."""
    name, kind = stem(op.name).replace("_", "").lower(), op.type.lower()
    return name not in _FUNCTION_NAMES and name not in (kind, re.sub(r"^batch|v\d$", "", kind))


def _role(op: Op) -> str:
    """The op's type, but that a captured variable, and a read that freezing made an Identity, count as reads."""
    is_capture = op.type == "Variable" and not op.attrs
    return "ReadVariableOp" if is_capture or stem(op.name) == "ReadVariableOp" else op.type


def top_scope(ops: Sequence[Op], inputs: Iterable[str], scopes: Mapping[str, str]) -> str:
    """The scope that holds all that is computed from `inputs` and has scopes below it, or ""."""
    computing = walk(op for op in downstream(readers(ops), inputs) if op.type != "Identity")
    found = {scopes[op.name] for op in computing}
    tops = {scope.partition("/")[0] for scope in found}
    return tops.pop() if len(tops) == 1 and len(found - tops) else ""


def below(scope: str, top: str) -> str:
    return scope[len(top) + 1 :] if top and is_within(scope, top) else scope


def with_scopes(ops: Iterable[Op], scopes: Mapping[str, str], top: str = "") -> tuple[Op, ...]:
    return rewritten(ops, lambda op: [replace(op, scope=below(scopes[op.name], top))])


def user_scopes(ops: Sequence[Op]) -> tuple[tuple[Op, ...], str]:
    """The ops with the scopes that their names tell, and the top scope, which those no longer hold."""
    scopes = scopes_by_name(ops)
    made = {tensor.name for op in ops for tensor in op.outputs}
    top = top_scope(ops, {name for op in ops for name in op.inputs} - made, scopes)
    return with_scopes(ops, scopes, top), top
