"""The cheapest way to divide the vertices of a graph into two sides, by Dinic's algorithm."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable

SOURCE, SINK = "source", "sink"


class Network:
    """An edge costs its capacity if it leads from the source's side to the sink's."""

    def __init__(self) -> None:
        self._left: defaultdict[Hashable, dict[Hashable, float]] = defaultdict(dict)
        """The capacity that the flow leaves, from each vertex to each of its neighbours."""

    def connect(self, start: Hashable, end: Hashable, capacity: float = math.inf) -> None:
        self._left[start][end] = self._left[start].get(end, 0) + capacity
        self._left[end].setdefault(start, 0)

    def source_side(self) -> set[Hashable]:
        """The smallest among the cheapest. It uses up the network."""
        while SINK in (distances := self._distances()):
            onward = {
                vertex: [other for other in self._left[vertex] if distances.get(other) == distance + 1]
                for vertex, distance in distances.items()
            }
            while path := self._path(onward):
                self._push(path)
        return set(distances) - {SOURCE}

    def _distances(self) -> dict[Hashable, int]:
        distances: dict[Hashable, int] = {SOURCE: 0}
        queue: deque[Hashable] = deque([SOURCE])
        while queue:
            vertex = queue.popleft()
            for other, left in self._left[vertex].items():
                if left > 0 and other not in distances:
                    distances[other] = distances[vertex] + 1
                    queue.append(other)
        return distances

    def _path(self, onward: dict[Hashable, list[Hashable]]) -> list[Hashable]:
        """From the source to the sink, or empty. Edges that are full or lead nowhere are taken out of `onward`."""
        path: list[Hashable] = [SOURCE]
        while path and path[-1] != SINK:
            vertex, steps = path[-1], onward[path[-1]]
            if not steps:
                path.pop()
            elif self._left[vertex][steps[-1]] > 0 and (steps[-1] == SINK or onward[steps[-1]]):
                path.append(steps[-1])
            else:
                steps.pop()
        return path

    def _push(self, path: list[Hashable]) -> None:
        edges = list(zip(path, path[1:], strict=False))
        flow = min(self._left[start][end] for start, end in edges)
        for start, end in edges:
            self._left[start][end] -= flow
            self._left[end][start] += flow
