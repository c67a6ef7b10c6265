"""Pairs the weights in and below one layer with the list that an older HDF5 file has for it.

Keras lists trainable weights first, and loads them by position. That goes wrong where the saved model was frozen in
other places than its configuration says, so the stored names decide as far as they can be trusted. The layers that a
functional model lists, its *members*, keep their names through a save. A layer that a member makes for itself is
numbered anew by every load, so `dense_1` in the file need not be `dense_1` here.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import is_made_up
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer


class _Place(NamedTuple):
    """Where a weight lies."""

    member: str
    owner: str
    """The layer inside the member that holds it, or "" for the member itself."""
    weight: str


def stored_order(layer: Layer, variables: Sequence[AnyVariable], names: Sequence[str]) -> list[int] | None:
    """For each variable, the position of its array among `names`. None if only made-up names show another order."""
    members = list(_members(layer))
    places, made_up = {}, set()
    for member in reversed(members):
        for owner in generations.all_layers(member):
            for variable in generations.own_variables(owner):
                places[id(variable)] = _Place(
                    member.name, "" if owner is member else owner.name, _weight(variable.name)
                )
            if owner is not member and is_made_up(owner, owner.name):
                made_up.add(_stem(owner.name))
    ours = [places.get(id(variable), _Place("", "", _weight(variable.name))) for variable in variables]
    theirs = [_stored_place(name, [member.name for member in members]) for name in names]

    def lasting(place: _Place) -> _Place:
        return place._replace(owner=_stem(place.owner)) if _stem(place.owner) in made_up else place

    # Each way asks less of the names than the one before, since not every file has whole paths.
    for key in lasting, lambda place: (place.member, place.weight):
        if order := _matched(ours, theirs, key):
            stored_ranks = _ranks(theirs)
            is_contradicted = key is lasting and _ranks(ours) != [stored_ranks[place] for place in order]
            return None if is_contradicted else order
    # The file names no member, so it was saved from another build, where Keras numbered the members differently.
    numbered = [place._replace(member="", owner=place.owner or place.member) for place in ours]
    stored = [_stored_place(name, []) for name in names]
    expected, found = (
        [(_stem(place.owner), rank, place.weight) for place, rank in zip(side, _ranks(side), strict=True)]
        for side in (numbered, stored)
    )
    is_reordered = expected != found and len(set(found)) == len(found) and set(expected) == set(found)
    return None if is_reordered else list(range(len(names)))


def _members(layer: Layer) -> Iterator[Layer]:
    if generations.is_model(layer) and generations.symbolic_ports(layer):
        for each in layer.layers:
            yield from _members(each)
    else:
        yield layer


def _stored_place(name: str, members: Sequence[str]) -> _Place:
    """`base/block_1/dense_7/kernel:0` lies in the member `block_1`, under `dense_7`."""
    *folders, weight = name.split("/")
    for depth, folder in enumerate(folders):
        if folder in members:
            return _Place(folder, folders[-1] if folders[depth + 1 :] else "", _weight(weight))
    return _Place(members[0] if len(members) == 1 else "", folders[-1] if folders else "", _weight(weight))


def _matched(ours: Sequence[_Place], theirs: Sequence[_Place], key: Callable[[_Place], Hashable]) -> list[int] | None:
    """Weights with one key keep their order. None if the two sides do not have the same keys."""
    if Counter(map(key, ours)) != Counter(map(key, theirs)):
        return None
    positions = defaultdict(list)
    for position, place in enumerate(theirs):
        positions[key(place)].append(position)
    return [positions[key(place)].pop(0) for place in ours]


def _ranks(places: Sequence[_Place]) -> list[int]:
    """For each weight, how many layers of its owner's kind its member made before that owner."""
    numbers = defaultdict(set)
    for place in places:
        numbers[place.member, _stem(place.owner)].add(_number(place.owner))
    return [sorted(numbers[place.member, _stem(place.owner)]).index(_number(place.owner)) for place in places]


def _weight(name: str) -> str:
    return _stem(name.removesuffix(":0").rpartition("/")[2])


def _stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _number(name: str) -> int:
    return int(name[len(_stem(name)) + 1 :] or 0)
