"""The ways in which a tensor of the file may be arranged, when it holds the values of one of the model's."""

import functools
import itertools
import math
from typing import NamedTuple

Shape = tuple[int, ...]
Perm = tuple[int, ...]
"""Transposes a tensor of the file into TensorFlow's layout. It is empty where none is needed."""

_HIGHEST_RANK = 6
_MOST_LAYOUTS = 24


class Pair(NamedTuple):
    """The tensor of the file that stands for one of the model's."""

    tensor: str
    perm: Perm = ()


def channels_first(rank: int) -> Perm:
    """For a tensor that has its channels first where TensorFlow has them last."""
    return (0, *range(2, rank), 1)


def port_perms(rank: int) -> list[Perm]:
    """An input or output is as it is in TensorFlow, or has its channels at the other end."""
    if rank < 3:
        return [()]
    return list(dict.fromkeys([(), channels_first(rank), (0, rank - 1, *range(1, rank - 1))]))


def transposed(shape: Shape, perm: Perm) -> Shape:
    return tuple(shape[axis] for axis in perm) if len(perm) == len(shape) else shape


@functools.lru_cache(maxsize=4096)
def perms_between(shape: Shape, wanted: Shape) -> tuple[Perm, ...]:
    """Each order of the values that gives `wanted`, the usual ones first.

    Sizes of 1 may come and go, and the values in their own order may be reshaped in any way.
    """
    if math.prod(shape) != math.prod(wanted):
        return ()
    rank = len(shape)
    own_order = tuple(range(rank))
    others = itertools.permutations(own_order) if rank <= _HIGHEST_RANK else ()
    by_order: dict[Perm, Perm] = {}
    for perm in (own_order, *port_perms(rank)[1:], *others):
        result = transposed(shape, perm)
        if perm == own_order or _without_ones(result) == _without_ones(wanted):
            order = tuple(axis for axis in perm if shape[axis] != 1)
            if order not in by_order or (result == wanted and transposed(shape, by_order[order]) != wanted):
                by_order[order] = perm
    perms = sorted(by_order.values(), key=lambda perm: transposed(shape, perm) != wanted)
    return tuple(() if perm == own_order else perm for perm in perms[:_MOST_LAYOUTS])


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
