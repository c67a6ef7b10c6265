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
    ours = _places(members, variables)
    member_names = [member.name for member in members]
    theirs = [_stored_place(name, member_names) for name in names]
    made_up = _made_up_stems(members)

    def without_made_up_number(place: _Place) -> _Place:
        return place._replace(owner=_stem(place.owner)) if _stem(place.owner) in made_up else place

    # Each way asks less of the names than the one before, since not every file has whole paths.
    if order := _matched(ours, theirs, without_made_up_number):
        stored_ranks = _ranks(theirs)
        return order if _ranks(ours) == [stored_ranks[position] for position in order] else None
    if order := _matched(ours, theirs, lambda place: (place.member, place.weight)):
        return order
    return None if _numbers_show_another_order(ours, names) else list(range(len(names)))


def _places(members: Sequence[Layer], variables: Sequence[AnyVariable]) -> list[_Place]:
    """A variable that several members share lies in the first of them."""
    places = {}
    for member in reversed(members):
        for owner in generations.all_layers(member):
            owner_name = "" if owner is member else owner.name
            for variable in generations.own_variables(owner):
                places[id(variable)] = _Place(member.name, owner_name, _weight(variable.name))
    return [places.get(id(variable)) or _Place("", "", _weight(variable.name)) for variable in variables]


def _made_up_stems(members: Sequence[Layer]) -> set[str]:
    """`dense`, if Keras made up a name such as `dense_7` for a layer inside a member."""
    stems = set()
    for member in members:
        for inner in generations.all_layers(member):
            if inner is not member and is_made_up(inner, inner.name):
                stems.add(_stem(inner.name))
    return stems


def _numbers_show_another_order(ours: Sequence[_Place], names: Sequence[str]) -> bool:
    """For a file that names no member. It is from another build, where Keras numbered the members differently."""

    def by_rank(places: Sequence[_Place]) -> list[tuple[str, int, str]]:
        return [(_stem(place.owner), rank, place.weight) for place, rank in zip(places, _ranks(places), strict=True)]

    expected = by_rank([place._replace(member="", owner=place.owner or place.member) for place in ours])
    found = by_rank([_stored_place(name, []) for name in names])
    return expected != found and len(set(found)) == len(found) and set(expected) == set(found)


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
    """`kernel`, for `dense/kernel_1:0`."""
    return _stem(name.removesuffix(":0").rpartition("/")[2])


def _stem(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _number(name: str) -> int:
    return int(name[len(_stem(name)) + 1 :] or 0)
