"""Tells by values which input is which, where names, shapes and types leave a choice.

The file is run once. The model is then given the same arrays in one arrangement after another, and the one in which
its tensors come nearest to the file's wins. Trying exchanges of two at a time finds it without trying every order.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.comparison.feeding import Feeder
from tb_onnx_names.comparison.index import Index, Sample
from tb_onnx_names.comparison.inputs import Link, possible_links
from tb_onnx_names.comparison.original import Original
from tb_onnx_names.comparison.subject import Subject
from tb_onnx_names.errors import ChoiceError, listed
from tb_onnx_names.program.program import fits

Links = tuple[Link, ...]

_TIE = 0.05
"""A score counts the tensors that match. Scores that are no further apart than this settle nothing."""
_GAIN = 0.005
_MOST_OPS_RUN = 400_000
_MOST_OFFERS = 12


def settled_links(original: Original, subject: Subject, links: Sequence[Link], tick: Callable[[], object]) -> Links:
    """Corrects the links that are not by name. Raises `ChoiceError` where values cannot tell."""
    first = tuple(links)
    if not any(_rearrangements(first)):
        return first
    best, rivals = _search(original, subject, first, tick)
    unclear = {link.port.name: link for rival in rivals for link in best if not _has_same_input(link, rival)}
    if unclear:
        theirs = [link.theirs.name for link in unclear.values()]
        example = f"--rename {next(iter(unclear))}={theirs[0]}"
        raise ChoiceError(
            f"Nothing tells which of the inputs {listed(theirs)} of '{subject.path.name}' are the model's "
            f"{listed(unclear)}: their names, shapes, types and values fit either way. Give the model's inputs the "
            f"file's names, as with {example}.",
            "rename",
            theirs,
        )
    return best


def better_links(original: Original, subject: Subject, links: Sequence[Link], tick: Callable[[], object]) -> Links:
    """The links that values speak for, whatever the names say."""
    free = tuple(replace(link, is_by_name=False) for link in links)
    if not any(_rearrangements(free)):
        return free
    best, rivals = _search(original, subject, free, tick)
    return free if free in rivals else best


def _has_same_input(link: Link, links: Links) -> bool:
    return any(each.port is link.port and each.theirs.name == link.theirs.name for each in links)


def _search(
    original: Original, subject: Subject, first: Links, tick: Callable[[], object]
) -> tuple[Links, list[Links]]:
    """The best arrangement, and those that are as good."""
    score = _Scorer(original, subject, first)
    runs_left = max(_MOST_OPS_RUN // len(original.program.ops or [0]), 12)
    best, best_score = first, score(first)
    while True:
        rivals, start = [], best
        for place in range(len(best)):
            # A rearrangement that helps is kept, and the search goes on from it with the next input.
            for links in _rearrangements(best, place):
                tick()
                runs_left -= 1
                its_score = score(links) if runs_left >= 0 else best_score
                if its_score > best_score + _GAIN:
                    best, best_score = links, its_score
                elif its_score >= best_score - _TIE:
                    rivals.append(links)
        if best is start:
            return best, rivals


def _rearrangements(links: Links, only: int | None = None) -> Iterator[Links]:
    """Each with one input in another layout, or with two inputs exchanged. With `only`, those of that one input."""
    for place, link in enumerate(links):
        if only not in (None, place):
            continue
        for other in possible_links(link.port, link.theirs):
            if other.perm != link.perm:
                yield *links[:place], replace(other, is_by_name=link.is_by_name), *links[place + 1 :]
        for later in range(place + 1, len(links)):
            if link.is_by_name or links[later].is_by_name:
                continue
            for_this = possible_links(link.port, links[later].theirs)
            for_the_later = possible_links(links[later].port, link.theirs)
            if for_this and for_the_later:
                changed = list(links)
                changed[place], changed[later] = for_this[0], for_the_later[0]
                yield tuple(changed)


class _Scorer:
    """How many of the model's tensors the file holds, where one that is only near counts in part."""

    def __init__(self, original: Original, subject: Subject, links: Links) -> None:
        self._original = original
        self._agreeing = 0.03 if subject.precision else 0.001
        self._run: tuple[Index, Feeds, Feeds] | None = None
        """The file's tensors, and the inputs that gave them: as the model takes them, and as the file does."""
        feeder = Feeder(original, subject, links)
        for feeds in itertools.islice(feeder.generated(0, is_interchangeable=True), _MOST_OFFERS):
            theirs = feeder.for_file(feeds)
            with suppress(Rejected):
                subject.check_sizes(theirs)
                values, crash = subject.run(theirs)
                if self._run is None or not crash:
                    self._run = Index(values), feeds, theirs
                if not crash:
                    break

    def __call__(self, links: Links) -> float:
        if self._run is None:
            return 0
        index, base, theirs = self._run
        flow = self._original.flow
        feeds = self._original.by_tensor(base)
        for link in links:
            array = theirs[link.theirs.name]
            array = array.transpose(link.perm) if link.perm else array
            if not fits(link.port.tensor.shape or (), array.shape):
                return -1
            feeds[link.port.tensor.name] = array
        total = 0.0

        def look(name: str, want: np.ndarray) -> None:
            nonlocal total
            if name in flow and not flow.is_copy(name) and want.size:
                sample = Sample(want)
                # A single value has no spread, and is held to its size.
                radius = sample.spread if want.size > 1 else sample.largest / 100
                if radius and (found := index.near(sample, radius)):
                    total += (1 - found[0].distance / radius) ** 2
                # Each input that is in its place in a concatenation counts, while the whole is still far off.
                total += index.agreement(sample, radius * self._agreeing)

        with suppress(Rejected):
            self._original.run_part(self._original.outputs, feeds, feeds.__getitem__, look)
        return total
