"""Pairs tensors that are only close, as in a file of lower precision. Each must be the nearest to the other.

Noise adds as much to the distance from the right tensor as to that from any other, so the right one stays nearest.
"""

import math
from collections.abc import Container, Iterable
from typing import NamedTuple

from tb_onnx_names.comparison.flow import Flow
from tb_onnx_names.comparison.index import Near, Sample
from tb_onnx_names.comparison.layouts import Pair

_CLOSE = 0.3
"""Of the spread of a tensor's values. Tensors that have nothing in common are 1.4 apart."""
_CHANCE = 1e-5
"""How seldom an unrelated tensor may come that close. A tensor of few values must come closer."""
_TIE = 1.02
"""Distances within this ratio are not told apart by a sample."""


def close_radius(sample: Sample) -> float:
    return sample.spread * min(_CLOSE, _CHANCE ** (1 / max(len(sample.values) - 1, 1)))


def by_family(file: Flow, nearest_first: Iterable[Near]) -> dict[str, list[Pair]]:
    """By each family's root, those of its tensors and layouts that are as near as its nearest."""
    families: dict[str, list[Pair]] = {}
    nearest: dict[str, float] = {}
    for near in nearest_first:
        root = file.root[near.pair.tensor]
        if math.isclose(near.distance, nearest.setdefault(root, near.distance), rel_tol=_TIE - 1):
            families.setdefault(root, []).append(near.pair)
    return families


class _Bid(NamedTuple):
    name: str
    distance: float
    is_shown: bool


class Bids:
    """Collects, over one sweep, which of the model's tensors are close to which families of the file."""

    def __init__(self, file: Flow, taken: Container[str]) -> None:
        self._file, self._taken = file, taken
        self._best: dict[str, _Bid] = {}
        """By the root of a family of the file."""
        self._wishes: dict[str, tuple[str, list[Pair]]] = {}
        """For a tensor of the model, the root and the tensors of its nearest family."""

    def offer(self, name: str, nearest_first: list[Near], is_shown: bool, is_paired: bool) -> None:
        """Every tensor competes, but only an unpaired one that leaves its scope can win. They come in order."""
        distances: dict[str, float] = {}
        for near in nearest_first:
            distances.setdefault(self._file.root[near.pair.tensor], near.distance)
        for root, distance in distances.items():
            bid = _Bid(name, distance, is_shown)
            if root not in self._best or _beats(bid, self._best[root]):
                self._best[root] = bid
        if distances and is_shown and not is_paired:
            nearest = [root for root, distance in distances.items() if distance == nearest_first[0].distance]
            root = min(nearest, key=lambda root: (root in self._taken, self._file.position[root]))
            self._wishes[name] = root, by_family(self._file, nearest_first)[root]

    def winners(self) -> dict[str, list[Pair]]:
        wishes = self._wishes.items()
        return {
            name: pairs for name, (root, pairs) in wishes if self._best[root].name == name and root not in self._taken
        }


def _beats(later: _Bid, earlier: _Bid) -> bool:
    """A batch norm may change little. If the file has one tensor for before and after it, that is the one after.

    Of two that are just equal, the earlier wins. The later is then found in the next sweep, as an exact match.
    """
    if later.distance == earlier.distance:
        return later.is_shown and not earlier.is_shown
    if earlier.is_shown and not later.is_shown:
        return later.distance * _TIE < earlier.distance
    return later.distance < earlier.distance * _TIE
