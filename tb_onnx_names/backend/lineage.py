"""Records which node each TensorFlow op was made for."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from tb_onnx_names.backend.names import PlacedNode


class Lineage:
    def __init__(self) -> None:
        self._turns: dict[tf.Graph, list[tuple[int, PlacedNode | None]]] = {}
        """For each graph: how many ops it had each time that another node took over, and that node."""
        self._bodies: dict[PlacedNode, tf.Graph] = {}
        """The graph in which each node was last built. A loop's body is built again until its shapes settle."""

    @contextmanager
    def at(self, site: PlacedNode, graph: tf.Graph) -> Iterator[None]:
        """Ops made inside go into `graph`, in the node's name scope, and are recorded as the node's."""
        turns = self._turns.setdefault(graph, [(0, None)])
        before = turns[-1][1]
        if not site.caller:
            self._bodies[site] = graph
        turns.append((graph.num_operations(), site.caller or site))
        try:
            # The closing slash makes the path absolute, and keeps TensorFlow from numbering it.
            with graph.as_default(), graph.name_scope(site.prefix + "/"):
                yield
        finally:
            turns.append((graph.num_operations(), before))

    def ops(self) -> dict[tf.Operation, PlacedNode]:
        """The ops of the main graph and of the model's subgraphs, each graph's in the order of computation."""
        makers = {}
        for graph, turns in self._turns.items():
            ops = graph.get_operations()
            for (start, site), (end, _) in zip(turns, turns[1:], strict=False):
                if site and self._bodies.get(site) is graph:
                    makers.update(dict.fromkeys(ops[start:end], site))
        return makers
