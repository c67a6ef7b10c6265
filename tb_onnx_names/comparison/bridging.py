"""Finds the way past a fault, after which no value of the file equals the model's.

A *bridge* is a guess that a tensor of the file stands in the place of one of the model's, although their values differ.
It is put to the test: TensorFlow goes on from the file's value, and must then arrive at the file's next tensors.
The fault then lies in the one step that ends at the bridge, and all that follows it can be matched as usual.
"""

import math
from collections import ChainMap
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.comparison.closeness import close_radius
from tb_onnx_names.comparison.index import Near, Sample, sample_of
from tb_onnx_names.comparison.kinds import is_heavy
from tb_onnx_names.comparison.layouts import Pair
from tb_onnx_names.comparison.matching import ROUGHLY, Matcher

MOST_BRIDGES = 16
_MOST_TESTS, _MOST_TESTS_IN_A_ROW = 500, 120
_REACH = 8
"""How many computations after the last pair a bridge may lie."""
_HORIZON = 10
"""How many computations after a bridge are run to test it."""
_LAYOUTS = 2
"""How many of a tensor's layouts are tried."""


@dataclass
class _Result:
    name: str
    pair: Pair
    matched: set[str] = field(default_factory=set)
    """The file's later tensors that TensorFlow arrived at."""
    distance: float = math.inf
    """That of the first match that proves it. A ReLU alone would match in any layout, and after any layer."""
    spoils: bool = False
    """Whether a sound step goes wrong. Then the file only splits its work in another way, as by moving a scale."""


def gap_of(matcher: Matcher) -> set[str]:
    """The model's unpaired tensors that lead to a step with a fault, or to an output that has no pair."""
    lost = [name for name in matcher.original.outputs if name in matcher.model and name not in matcher.pairs]
    ends = [*matcher.unsound(), *lost]
    if matcher.is_rough:  # A layer may be far off and still move the next pair by no more than noise does.
        ends += [end for end in matcher.ends() if _heavy_ops_before(matcher, end) > 1]
    return {*lost, *matcher.model.upstream(ends, matcher.starts).inside}


def _heavy_ops_before(matcher: Matcher, end: str) -> int:
    step = [end, *matcher.model.upstream([end], matcher.starts).inside]
    return sum(is_heavy(matcher.model.types[name]) for name in step)


def bridge_faults(matcher: Matcher, file_outputs: list[str]) -> None:
    tested: dict[tuple[str, Pair], _Result] = {}
    for _ in range(MOST_BRIDGES):
        bridge = _next_bridge(matcher, file_outputs, tested)
        if bridge is None:
            return
        matcher.add(bridge.name, bridge.pair)
        matcher.match_after([bridge.name])
        for result in tested.values():
            result.matched -= matcher.taken  # What is explained now speaks for no other guess.


def _next_bridge(matcher: Matcher, file_outputs: list[str], tested: dict[tuple[str, Pair], _Result]) -> _Result | None:
    """The first that is proven, or else the one with the most matches."""
    allowed = min(_MOST_TESTS, len(tested) + _MOST_TESTS_IN_A_ROW)
    plausible: list[_Result] = []
    proven: list[_Result] = []
    for guess in _guesses(matcher, file_outputs):
        if proven and matcher.file.root[guess[1].tensor] != matcher.file.root[proven[0].pair.tensor]:
            continue
        is_new = guess not in tested
        if is_new and len(tested) == allowed:
            break
        if is_new:
            tested[guess] = _test(matcher, *guess, file_outputs)
        result = tested[guess]
        if result.spoils:
            continue
        if is_new and result.distance < math.inf:
            proven.append(result)
            if not matcher.is_rough:  # Where all is a little off, a later tensor may fit the same place better.
                break
        elif result.matched:
            plausible.append(result)
    if proven:
        return min(proven, key=lambda result: result.distance)
    return max(plausible, key=lambda result: len(result.matched), default=None)


def _guesses(matcher: Matcher, file_outputs: list[str]) -> Iterator[tuple[str, Pair]]:
    """The earliest first, which makes the step with the fault the shortest."""
    model, file = matcher.model, matcher.file
    gap, depths, file_depths = gap_of(matcher), model.depths(matcher.pairs), file.depths(matcher.taken)
    lost_outputs = [name for name in file_outputs if name not in matcher.taken]

    def first_on_the_way_to(ends: list[str], outputs: list[str]) -> list[str]:
        """Unpaired tensors of the file. One that is computed from a wrong input is only found from this side."""
        theirs = [*(file.root[matcher.pairs[end].tensor] for end in ends), *outputs]
        return file.in_order(each for each in file.upstream(theirs, matcher.taken).inside if file_depths[each] <= 3)

    strays = first_on_the_way_to(matcher.unsound(), lost_outputs)
    for name in model.sources:
        if name in matcher.pairs or name not in matcher.samples or model.is_copy(name) or depths[name] > _REACH:
            continue
        # A fault's effect can fade before the next pair, so scopes that seem to be fused are tried as well.
        if name not in gap and (matcher.is_rough or not matcher.original.is_shown(name)):
            continue
        anchors, nearby = matcher.after_anchors(name, _REACH)
        if name in gap:  # The file may also skip the op.
            tensors = [*nearby, *anchors, *strays]
        else:
            in_its_step = first_on_the_way_to(model.downstream([name], matcher.starts).border, [])
            tensors = [each for each in (*nearby, *in_its_step) if _leads_to_unpaired(matcher, each)]
        for root in dict.fromkeys(file.root[each] for each in tensors):
            for pair in _layouts(matcher, name, root):
                yield name, pair


def _leads_to_unpaired(matcher: Matcher, tensor: str) -> bool:
    return any(matcher.file.downstream([tensor], matcher.taken, 1).inside.values())


def _layouts(matcher: Matcher, name: str, root: str) -> list[Pair]:
    """Those that go together with the model's value come first, and then the usual ones."""
    sample, values = matcher.samples[name], matcher.values
    if not math.prod(sample.shape):
        return []
    by_values: dict[bytes, list[Pair]] = {}
    for member in matcher.file.members[root]:
        if member in values and (values.arrays[member].dtype == object) == sample.is_text:
            for pair in values.layouts(member, sample.shape):
                by_values.setdefault(sample_of(values.aligned(pair, sample.shape)).tobytes(), []).append(pair)
    pairs = [matcher.best_of_family(name, same) for same in by_values.values()]

    def preference(pair: Pair) -> tuple[float, bool]:
        likeness = matcher.index.likeness(sample, pair)
        return -likeness if likeness > 0.2 else 0, not values.is_plain(pair, sample.shape)

    return sorted(pairs, key=preference)[:_LAYOUTS]


def _test(matcher: Matcher, bridged: str, pair: Pair, file_outputs: list[str]) -> _Result:
    matcher.on_progress()
    model, file = matcher.model, matcher.file
    result = _Result(bridged, pair)
    ahead = model.downstream([bridged], matcher.starts, _HORIZON)
    family = file.family(pair.tensor)
    in_the_file = file.downstream(family, matcher.taken, 4 * _HORIZON).inside.keys() - family
    past_heavy_op: set[str] = set()

    def value_of(name: str) -> np.ndarray:
        return matcher.values.aligned(pair, matcher.samples[name].shape) if name == bridged else matcher.value_of(name)

    def count(tensor: str, distance: float, is_proof: bool) -> None:
        result.matched.add(tensor)
        if is_proof and result.distance == math.inf:
            result.distance = distance

    def look(name: str, want: np.ndarray) -> np.ndarray | None:
        if name == bridged:  # Its op has other outputs too.
            return value_of(name)
        if name in matcher.starts:
            if name in ahead.border and name in matcher.steps:
                step = matcher.step_to(name, matcher.pairs[name], want)
                was_sound, is_sound = matcher.is_sound(matcher.steps[name]), matcher.is_sound(step)
                result.spoils |= was_sound and not is_sound
                if is_sound and not was_sound:
                    count(matcher.pairs[name].tensor, step.difference.error(), is_proof=True)
            return value_of(name)
        if name in ahead.inside:
            if is_heavy(model.types[name]) or not past_heavy_op.isdisjoint(model.sources[name]):
                past_heavy_op.add(name)
            if not model.is_copy(name) and (near := nearest_match(matcher, name, want, in_the_file)):
                is_our_output = any(each in matcher.original.outputs for each in model.family(name))
                is_output = is_our_output and any(each in file_outputs for each in file.family(near.pair.tensor))
                count(near.pair.tensor, near.distance, is_proof=name in past_heavy_op or is_output)
        return None

    with suppress(Rejected):
        starts = ChainMap({bridged: pair}, matcher.starts)
        matcher.original.run_part([*ahead.inside, *ahead.border], starts, value_of, look)
    return result


def nearest_match(matcher: Matcher, name: str, want: np.ndarray, among: Container[str]) -> Near | None:
    """With its distance as a share of the spread. None also if the tensor is too faint to prove anything."""
    sample = Sample(want)
    if not want.size or matcher.is_faint(name, sample):
        return None
    # No check of all the values follows, so the sample is held to its spread, and not to its largest value.
    radius = matcher.exact_radius(name, sample) * max(sample.spread / sample.largest, 0.02)
    if matcher.is_rough:
        radius = max(radius, min(close_radius(sample), ROUGHLY * sample.spread))
    for near in matcher.index.near(sample, radius):
        if near.pair.tensor in among:
            return Near(near.pair, near.distance / sample.spread)
    return None
