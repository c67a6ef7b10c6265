"""Walks over ONNX's protocol buffers."""

import graphlib
from collections.abc import Iterable, Iterator, Sequence

import onnx

from tb_onnx_names.errors import ExportError, listed


def subgraphs_of(node: onnx.NodeProto) -> list[tuple[str, onnx.GraphProto]]:
    return [(attribute.name, attribute.g) for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With the nodes of subgraphs."""
    for node in nodes:
        yield node
        for _, graph in subgraphs_of(node):
            yield from all_nodes(graph.node)


def has_loop(model: onnx.ModelProto) -> bool:
    """Whether it holds the one kind of node that may never end."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    return any(node.op_type == "Loop" for node in all_nodes(nodes))


def all_graphs(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    """A graph, and then its subgraphs at any depth."""
    return [graph, *(inner for node in all_nodes(graph.node) for _, inner in subgraphs_of(node))]


def reads_of(node: onnx.NodeProto) -> list[str]:
    """The names that a node reads, with those that its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for _, graph in subgraphs_of(node):
        own = {*(value.name for value in graph.input), *initializers_of(graph)}
        own.update(name for inner in graph.node for name in inner.output)
        read = [*(name for inner in graph.node for name in reads_of(inner)), *(value.name for value in graph.output)]
        names += [name for name in read if name not in own]
    return names


def initializers_of(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto | onnx.SparseTensorProto]:
    sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    return {**{tensor.name: tensor for tensor in graph.initializer}, **sparse}


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Without the initializers, which old files list as inputs too."""
    stored = initializers_of(graph)
    return [value for value in graph.input if value.name not in stored]


def in_order(graph: onnx.GraphProto) -> Sequence[onnx.NodeProto]:
    """The nodes, each after those that it reads. ONNX asks for that order, but ONNX Runtime loads files without it."""
    makers: dict[str, int] = {}
    for index, node in enumerate(graph.node):
        for name in filter(None, node.output):
            if makers.setdefault(name, index) != index:
                raise ExportError(f"The model is damaged: two nodes make the tensor '{name}'.")
    needs = {
        index: [makers[name] for name in reads_of(node) if name in makers] for index, node in enumerate(graph.node)
    }
    if all(need < index for index, needed in needs.items() for need in needed):
        return graph.node
    try:
        return [graph.node[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        names = dict.fromkeys(graph.node[index].name or graph.node[index].op_type for index in error.args[1])
        raise ExportError(f"The model is damaged: the nodes {listed(names)} form a cycle.") from error


def stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto | onnx.SparseTensorProto]:
    """Every tensor that the model stores: initializers and attributes, in subgraphs and functions too."""
    attributes = [attribute for function in model.functions for attribute in function.attribute_proto]
    attributes += [attribute for function in model.functions for node in function.node for attribute in node.attribute]
    graphs = [model.graph]
    while graphs or attributes:
        if graphs:
            graph = graphs.pop()
            yield from graph.initializer
            yield from graph.sparse_initializer
            attributes += [attribute for node in graph.node for attribute in node.attribute]
            continue
        attribute = attributes.pop()
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
        yield from [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else attribute.sparse_tensors
        graphs += [attribute.g] if attribute.HasField("g") else attribute.graphs
