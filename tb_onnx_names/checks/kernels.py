"""Which node of a file is behind each *kernel*: a node of the graph that ONNX Runtime makes of it, and really runs.

Its optimizer fuses nodes, changes layouts, and records none of it. But a kernel keeps the name or the output of one of
the nodes that went into it, or is named after one of those.
"""

import re

import onnx

from tb_onnx_names.onnx_walk import all_nodes

_CAST = "InsertedPrecisionFreeCast_"
"""Comes before the name of a float16 tensor that the CPU computes in float32."""
_SUFFIXES = re.compile(r"(_nchwc|_token_\d+|_quant|/duplicated|/\w*(Fusion|Transformer)\w*/?)+")
_HEAVY = (re.compile("Conv"), re.compile("MatMul|Gemm|Attention|Einsum"), re.compile("LSTM|GRU|RNN"))
"""Kinds of node that take most of the time of any kernel that they are part of."""
_LONGEST_FUSION = 12


def nodes_behind_kernels(optimized: onnx.GraphProto, original: onnx.GraphProto) -> dict[str, str]:
    """The name of a node of `original` for each named kernel. Of several, it is the one that does the most work."""
    nodes = {node.name: node for node in all_nodes(original.node)}
    makers = {tensor: node for node in nodes.values() for tensor in node.output if tensor}
    kernels = list(all_nodes(optimized.node))
    owners: dict[int, onnx.NodeProto] = {}
    for index, kernel in enumerate(kernels):
        if (node := _namesake(kernel, nodes, makers)) is not None:
            owners[index] = _heaviest_before(node, kernel, makers)
    _follow_neighbours(kernels, owners)
    return {
        kernels[index].name: _heaviest_before(node, kernels[index], makers).name
        for index, node in owners.items()
        if kernels[index].name
    }


def _namesake(
    kernel: onnx.NodeProto, nodes: dict[str, onnx.NodeProto], makers: dict[str, onnx.NodeProto]
) -> onnx.NodeProto | None:
    if kernel.name in nodes:
        return nodes[kernel.name]
    stems = _stems(kernel.name.removeprefix("fused ").removeprefix(_CAST))
    tensors = [tensor.removeprefix(_CAST) for tensor in kernel.output]
    if "_nchwc" in kernel.name:  # A kernel in the blocked layout is named after an output.
        for stem in stems:
            tensors += [stem, stem.removesuffix("_bn"), stem.removesuffix("_mul")]
    elif named := [nodes[stem] for stem in stems if stem in nodes]:
        return named[0]
    return next((makers[tensor] for tensor in tensors if tensor in makers), None)


def _stems(name: str) -> list[str]:
    """The name, and then with ever more of the runtime's suffixes taken off. A user's name may end in one too."""
    shorter = [name[:end] for end in reversed(range(len(name))) if _SUFFIXES.fullmatch(name, end)]
    return [name, *shorter]


def _heaviest_before(node: onnx.NodeProto, kernel: onnx.NodeProto, makers: dict[str, onnx.NodeProto]) -> onnx.NodeProto:
    """A convolution that absorbed an activation may be named after the activation. This finds the convolution."""
    kind = next((kind for kind in _HEAVY if kind.search(kernel.op_type)), None)
    if kind is None:
        return node
    nearest_first = [node]
    for each in nearest_first:
        if kind.search(each.op_type):
            return each
        is_other_work = any(other.search(each.op_type) for other in _HEAVY)
        if not is_other_work and len(nearest_first) < _LONGEST_FUSION:
            nearest_first += [makers[name] for name in each.input if name in makers and name not in kernel.input]
    return node


def _follow_neighbours(kernels: list[onnx.NodeProto], owners: dict[int, onnx.NodeProto]) -> None:
    """A kernel that the runtime put in, as to change a layout, counts for the one that it feeds, or that feeds it."""
    readers: dict[str, int] = {}
    for index in reversed(range(len(kernels))):
        fed = [readers[tensor] for tensor in kernels[index].output if tensor in readers]
        if index not in owners and fed:
            owners[index] = owners[fed[0]]
        if index in owners:
            readers |= dict.fromkeys(filter(None, kernels[index].input), index)
    writers: dict[str, int] = {}
    for index, kernel in enumerate(kernels):
        feeding = [writers[tensor] for tensor in kernel.input if tensor in writers]
        if index not in owners and feeding:
            owners[index] = owners[feeding[0]]
        if index in owners:
            writers |= dict.fromkeys(filter(None, kernel.output), index)
