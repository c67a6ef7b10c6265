"""Finds, for each tensor of the model, the tensor of the file that holds its values.

A *sweep* runs the model, and looks each tensor up as it appears. At a pair, it goes on from the file's value. A tensor
is paired in one of three ways:

- It equals a tensor of the file, to within rounding.
- It is *faint*: its values could equal another's by chance, as zeros do. Then the graphs must agree on its place too.
- In a file of lower precision, it and a tensor of the file are each the nearest to the other.
"""

from collections.abc import Callable, Collection, Container, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tb_onnx_names.checks.compare import TOLERANCES
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.comparison.closeness import Bids, by_family, close_radius
from tb_onnx_names.comparison.difference import Difference, as_type_of
from tb_onnx_names.comparison.flow import Flow
from tb_onnx_names.comparison.index import Index, Near, Sample
from tb_onnx_names.comparison.kinds import is_heavy, kind_of
from tb_onnx_names.comparison.layouts import Pair
from tb_onnx_names.comparison.original import Original
from tb_onnx_names.comparison.values import FileValues
from tb_onnx_names.mapping.schema import Check
from tb_onnx_names.program.program import Tensors

ROUGHLY = 0.1
"""In a file of lower precision, a step that adds more error than this has a fault in it."""
_MOST_SWEEPS = 12
_FAINT_REACH, FILE_REACH = 4, 24
"""How many computations away from the last pair a faint tensor is looked for, in the model and in the file."""
_SAME_KIND, _LEFT_UNCHANGED, _ONLY_NEARBY = range(3)
"""Why a family of the file may hold a faint tensor, the best reason first."""


class Step(NamedTuple):
    """How far a pair's two tensors are apart, when TensorFlow starts from the file's values of the pairs before."""

    difference: Difference
    check: Check


class Matcher:
    def __init__(
        self,
        original: Original,
        file: Flow,
        values: FileValues,
        feeds: Tensors,
        is_rough: bool,
        on_progress: Callable[[], object],
    ) -> None:
        """`is_rough` is for a file of lower precision, in which every tensor is a little off."""
        self.original, self.model, self.file = original, original.flow, file
        self.values, self.index, self.is_rough = values, Index(values), is_rough
        self.on_progress = on_progress
        self._feeds = feeds
        self.pairs: dict[str, Pair] = {}
        self.starts: dict[str, Pair] = {}
        """The pairs at which steps start and end. That is nearly all."""
        self.taken: set[str] = set()
        """The file's tensors whose family is in a pair."""
        self.steps: dict[str, Step] = {}
        self.samples: dict[str, Sample] = {name: Sample(array) for name, array in feeds.items()}
        self.constants: dict[str, Pair] = {}
        """Pairs for the scopes' outputs that depend on no input's values."""
        self.choices: dict[str, dict[str, Pair]] = {}
        """For a tensor that equals several families of the file, its pair in each, by the family's root."""
        self._wanted_constants = original.constant_outputs()

    def add(self, name: str, pair: Pair) -> None:
        self.pairs[name] = pair
        self.taken.update(self.file.family(pair.tensor) if pair.tensor in self.file else ())
        shape = self.samples[name].shape if name in self.samples else None
        if shape is None or self.values.aligned(pair, shape).shape == shape:
            self.starts[name] = pair

    def add_missing(self, name: str, pair: Pair, check: Check) -> None:
        """For an output that the file could not compute, or gives as another kind of value. No sweep may follow."""
        self.pairs[name] = pair
        self.steps[name] = Step(Difference(1, 1, misfit=check["reason"]), check)

    def match_all(self) -> None:
        self.settle([*self.model.sources, *self._wanted_constants])

    def match_after(self, changed: Collection[str]) -> None:
        """Looks again at all that new or changed pairs have a bearing on."""
        self.settle(self._affected_by(changed))

    def settle(self, targets: Collection[str], by_closeness: bool = False) -> None:
        """Sweeps until no pair is new. One that is found by closeness counts only from the next sweep on."""
        for _ in range(_MOST_SWEEPS):
            changed = self._sweep(targets, by_closeness or self.is_rough) or self._follow_quantization()
            if not changed:
                return
            targets = self._affected_by(changed)
        self._sweep(targets, by_closeness=False)

    def is_sound(self, step: Step) -> bool:
        if self.is_rough:
            return not step.difference.misfit and step.difference.error() <= ROUGHLY
        return step.check["status"] == "passed"

    def ends(self) -> list[str]:
        """The tensors at which the steps end, in the order of computation."""
        return self.model.in_order(name for name in self.steps if name in self.starts or name in self.original.outputs)

    def unsound(self) -> list[str]:
        """The ends of the steps that have a fault in them."""
        return [name for name in self.ends() if not self.is_sound(self.steps[name])]

    def value_of(self, name: str) -> np.ndarray:
        """What a step starts from."""
        if name in self._feeds:
            return self._feeds[name]
        return self.values.aligned(self.pairs[name], self.samples[name].shape)

    def step_to(self, name: str, pair: Pair, want: np.ndarray) -> Step:
        got = as_type_of(self.values.aligned(pair, want.shape), want)
        if not got.flags.c_contiguous:
            got = np.ascontiguousarray(got)  # Once, for the several passes that follow.
        return Step(Difference.between(got, want), self.original.tolerances.check(name, got, want))

    def exact_radius(self, name: str, sample: Sample) -> float:
        tolerances = self.original.tolerances
        tolerance = tolerances.of[name] or TOLERANCES["float64"]
        return tolerance * max(sample.largest, tolerances.least_scale[name])

    def is_faint(self, name: str, sample: Sample) -> bool:
        radius = self.exact_radius(name, sample)
        if sample.spread <= 10 * radius or (not sample.is_float and len(sample.values) < 64):
            return True
        levels = np.unique(np.round(sample.values / (10 * radius)))
        return len(levels) <= min(3, len(sample.values) / 2)

    def after_anchors(self, name: str, reach: int) -> tuple[list[str], dict[str, int]]:
        """The file's families that are paired with what `name` is computed from, and the unpaired tensors after."""
        anchors = self.model.upstream([name], self.pairs, reach).border
        members = [each for anchor in anchors for each in self.file.family(self.pairs[anchor].tensor)]
        return members, self.file.downstream(members, self.taken, FILE_REACH).inside

    def best_of_family(self, name: str, pairs: Iterable[Pair]) -> Pair:
        """Of copies that all hold the value, the one at which the scope's nodes most plausibly end."""
        shape, scopes = self.samples[name].shape, self.original.returned_by.get(name, ())
        before = self._pair_before(name) if self.model.is_copy(name) else None
        after = self.file.position[before.tensor] if before else 0

        def preference(pair: Pair) -> tuple[object, ...]:
            place = self.file.position[pair.tensor]
            is_its_node = before is not None and place > after and self._is_akin(name, pair.tensor)
            is_plain = self.values.is_plain(pair, shape)
            return (
                not is_plain,
                pair.tensor not in scopes,  # Our own exports name it after its scope.
                bool(pair.perm),
                not is_its_node,
                place < after,  # It would come before what it is a copy of.
                place,
            )

        return min(pairs, key=preference)

    def _affected_by(self, changed: Collection[str]) -> list[str]:
        after = self.model.downstream(changed, self.starts)
        return [*changed, *after.inside, *after.border]

    def _sweep(self, targets: Collection[str], by_closeness: bool) -> list[str]:
        """Returns the tensors that were paired by closeness."""
        self.on_progress()
        bids = Bids(self.file, self.taken)

        def look(name: str, want: np.ndarray) -> np.ndarray | None:
            if name in self._wanted_constants:
                self._find_constant(name, want)
            if name not in self.model:
                return None
            sample = self.samples[name] = Sample(want)
            if name in self.pairs:
                self.steps[name] = self.step_to(name, self.pairs[name], want)
            elif want.size:
                self._find(name, want, sample)
            if by_closeness and want.size and not self.model.is_copy(name) and not self.is_faint(name, sample):
                near = self._near(sample, close_radius(sample))
                bids.offer(name, near, self.original.is_shown(name), is_paired=name in self.pairs)
            return self.value_of(name) if name in self.starts else None

        # The file's values may be such that TensorFlow cannot go on from them. What lies beyond then stays unpaired.
        with suppress(Rejected):
            self.original.run_part(targets, self.starts, self.value_of, look)
        winners = bids.winners()
        for name, pairs in winners.items():
            self.add(name, self.best_of_family(name, pairs))
        return list(winners)

    def _near(self, sample: Sample, radius: float) -> list[Near]:
        return [near for near in self.index.near(sample, radius) if near.pair.tensor in self.file]

    def _find(self, name: str, want: np.ndarray, sample: Sample) -> None:
        radius = self.exact_radius(name, sample)
        is_faint = self.is_faint(name, sample)
        # In a file of lower precision, noise can hide all that tells a tensor from others.
        is_blurred = self.is_rough and sample.is_float and (is_faint or close_radius(sample) < 0.02 * sample.largest)
        if is_blurred or is_faint:
            radius = max(radius, ROUGHLY / 2 * sample.largest if is_blurred else 0)
            families = self._in_place(name, self._near(sample, radius))
        else:
            families = self._equal(name, self._near(sample, radius))
        for pairs in families[:3]:
            pair = self.best_of_family(name, pairs)
            step = self.step_to(name, pair, want)
            if step.check["status"] == "passed" or (is_blurred and self.is_sound(step)):
                if len(families) > 1:
                    self.choices[name] = {self._root(each[0]): self.best_of_family(name, each) for each in families[:8]}
                self.add(name, pair)
                self.steps[name] = step
                return

    def _equal(self, name: str, found: list[Near]) -> list[list[Pair]]:
        """The families that equal the tensor, the likeliest first."""
        if not found:
            return []
        # A small bias leaves a tensor within rounding of the one before it. The true one is nearer by far.
        limit = max(10 * found[0].distance, 1e-6 * self.samples[name].largest)
        families = by_family(self.file, [near for near in found if near.distance <= limit])
        before = self._pair_before(name)
        same = self._root(before) if before else None

        def preference(root: str) -> tuple[object, ...]:
            is_its_own = root not in self.taken and self._is_akin(name, root)
            is_copied = root == same and self.model.is_copy(name)
            return (
                not is_copied,
                not self._is_named(name, root),
                not is_its_own,
                root != same,
                root in self.taken,
                self.file.position[root],
            )

        return [families[root] for root in sorted(families, key=preference)]

    def _in_place(self, name: str, found: list[Near]) -> list[list[Pair]]:
        """Of the families that agree with a faint tensor, those that lie where it does, the likeliest first."""
        families = by_family(self.file, found)
        before = self._pair_before(name)
        same = self._root(before) if before else None
        if same in families and self.model.is_copy(name):
            return [families[same]]
        nearby = self.after_anchors(name, _FAINT_REACH)[1] if families else {}
        is_mask = not self.samples[name].is_float and self.samples[name].spread > 0
        ranks = {}
        for root in families:
            if root in nearby and self._is_akin(name, root):
                reason, distance = _SAME_KIND, nearby[root]
            elif root == same and not is_heavy(self.model.types[name]):
                reason, distance = _LEFT_UNCHANGED, 0
            elif root in nearby and (self.original.is_shown(name) or is_mask):
                reason, distance = _ONLY_NEARBY, nearby[root]
            else:
                continue
            ranks[root] = not self._is_named(name, root), reason, distance
        return [families[root] for root in sorted(ranks, key=ranks.__getitem__)]

    def _find_constant(self, name: str, want: np.ndarray) -> None:
        sample = Sample(want)
        if not want.size or self.is_faint(name, sample):
            return
        for near in self.index.near(sample, self.exact_radius(name, sample)):
            is_readable = near.pair.tensor not in self.file and self.values.is_plain(near.pair, want.shape)
            if is_readable and self.step_to(name, near.pair, want).check["status"] == "passed":
                self.constants[name] = near.pair
                return

    def _follow_quantization(self) -> list[str]:
        """Rounding a layer's output belongs to that layer. So its step ends after the `QuantizeLinear` that follows.

        That node may also do the work of a ReLU. It then stands for the ReLU, and the step goes on to there.
        """
        changed, taken = [], set(self.taken)
        for name, pair in list(self.starts.items()):
            readers = self.file.readers.get(pair.tensor, [])
            if name in self._feeds or not readers or any(self.file.types[each] != "QuantizeLinear" for each in readers):
                continue
            rounded = Pair(readers[0], pair.perm)
            if rounded.tensor in taken:
                del self.starts[name]
            elif rounded.tensor in self.values and self.values.is_decoded(rounded.tensor):
                end = self._relu_left_to(rounded.tensor, name) or name
                del self.starts[name]
                sample = Sample(self.values.aligned(rounded, self.samples[name].shape))
                copies = [near.pair for near in self._near(sample, 1e-6 * sample.largest)]
                copies = [each for each in copies if self._root(each) == rounded.tensor]
                self.add(end, self.best_of_family(end, copies or [rounded]))
                changed.append(end)
            else:
                continue
            changed.append(name)
        return changed

    def _relu_left_to(self, rounded: str, name: str) -> str | None:
        """The ReLU that reads `name`, if the file has no node for it after the rounding."""
        clipping = ("Relu", "Clip")
        readers = [each for each in self.model.readers[name] if each not in self.pairs and each in self.samples]
        theirs = [each for member in self.file.members[rounded] for each in self.file.readers[member]]
        if len(readers) != 1 or any(self.file.types[each] in clipping for each in theirs):
            return None
        return readers[0] if kind_of(self.model.types[readers[0]]) in clipping else None

    def _pair_before(self, name: str) -> Pair | None:
        sources = self.model.sources[name]
        return self.pairs.get(sources[0]) if len(sources) == 1 else None

    def _root(self, pair: Pair) -> str:
        return self.file.root[pair.tensor]

    def _is_akin(self, name: str, tensor: str) -> bool:
        return kind_of(self.model.types[name]) == kind_of(self.file.types[tensor])

    def _is_named(self, name: str, root: str) -> bool:
        """Whether the family has the name of a scope that gives the tensor, as in our own exports."""
        scopes: Container[str] = self.original.returned_by.get(name, ())
        return any(member in scopes for member in self.file.members[root])
