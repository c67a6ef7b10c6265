"""Reads steps and epochs out of checkpoint names, and tells which names come from one pattern."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_NUMBER = re.compile(
    r"(?P<time>(?<![\d.])(?:19|20)\d\d-?[01]\d-?[0-3]\d[-_T ][0-2]\d(?:[-_:.]?[0-5]\d){1,2}(?!\d)"
    r"|(?<![\d.])(?:19|20)\d\d[-_][01]\d[-_][0-3]\d(?!\d))"
    r"|(?P<number>(?:(?<![^-_=/])-(?=\d+\.))?\d+(?:\.\d+)*(?:e[-+]\d+)?)"
    r"|(?<![a-z])(?:nan|(?:(?<![^-_=/])-)?inf)(?![a-z])",
    re.ASCII | re.IGNORECASE,
)
"""A date with or without a time of day, a number such as `10`, `-0.35` or `1.2e-05`, or a loss of `nan` or `inf`."""
_DAY = "(0[1-9]|[12][0-9]|3[01])"
_PACKED_DATE = re.compile(rf"{_DAY}{_DAY}(19|20)?\d\d|(19|20)?\d\d{_DAY}{_DAY}")
"""A number that could be a date in some order, such as `31012025` or `250131`."""
_STEP_AND_LOSS = re.compile(r"(\d+)\.\d(?:\.\d+\.\d)*\.\d\d+|\d\.\d\d+\.(\d+)")
"""`model.10.0.35.h5` and `model.0.35.10.h5`. Other chains of dots could be read either way, and hold no step."""
_WORD_BEFORE = re.compile(r"([a-z]+)([-_=:. ]*)$", re.IGNORECASE)
_WORD_AFTER = re.compile(r"[-_]?(epoch|step|iter)s?(?![a-z]|[-_=]?\d)", re.IGNORECASE)
_COUNTERS = (r"e|ep|epochs?", r"s|steps?|it|iters?|iterations?|b|batch")
"""Words that mark a number as a count of training, the coarser first."""
_SERIALS = re.compile(r"model|weights?|ckpt|cp|chkpt|checkpoint|snapshot|save|v|version")
"""Words that a step may follow with no gap, as in `model9`."""
_MEASURES = re.compile(
    r".*(loss|acc|accuracy|auc|score|mae|mape|mse|error|err|iou|dice|precision|recall|reward|perplexity|psnr|ssim|bleu)"
    r"|val|ppl|wer|cer|fid"
)
"""Words that mark a number as a result of training, which says nothing of order."""
_SETTINGS = re.compile(
    r"k?fold|cv|split|seed|trial|run|exp|experiment|config|rank|worker|client|agent|member|task|class"
    r"|lr|bs|size|batchsize|units?|neurons|filters|layers?|depth|width|dim|hidden|dropout"
)
"""Words that mark a number as a part of the model's name."""


class Step(NamedTuple):
    value: int
    rank: int | None
    """0 for an epoch, 1 for a step or batch, None where no word says what it counts."""
    in_folder: bool
    """Whether it stands in the name of a folder above the checkpoint."""
    may_be_date: bool


class Name(NamedTuple):
    pattern: str
    """The name with its steps and measures blanked out."""
    steps: tuple[Step, ...]

    @property
    def step(self) -> int | None:
        """The number to show: the one marked as a count, or else the last."""
        marked = [step for step in self.steps if step.rank is not None]
        return marked[0].value if marked else self.steps[-1].value if self.steps else None

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(step.value for step in self.steps)

    @property
    def epoch(self) -> int | None:
        return next((step.value for step in self.steps if step.rank == 0), None)


@lru_cache(maxsize=1 << 16)
def parse(label: str) -> Name:
    pattern, steps, end = [], [], 0
    for match in _NUMBER.finditer(label):
        before, end = label[end : match.start()], match.end()
        blank, values, rank = _read(match, before)
        pattern += [before, blank]
        may_be_date = bool(match["time"] or (rank is None and _PACKED_DATE.fullmatch(match[0])))
        steps += [Step(value, rank, "/" in label[end:], may_be_date) for value in values]
    return Name("".join([*pattern, label[end:]]), tuple(steps))


def order(names: Sequence[Name]) -> list[tuple[int, ...]] | None:
    """A key for each name of one pattern that sorts them by training time. None if the names do not tell.

    Unless `is_plain_count` holds, this is only the likeliest reading of them.
    """
    columns = _varying(names)
    if not columns:
        return None
    unmarked = [column for column in columns if column[0].rank is None]
    if not unmarked:
        return _keys(sorted(columns, key=lambda column: column[0].rank or 0))
    some_are_marked = len(unmarked) < len(columns)
    if some_are_marked and any(column[0].in_folder for column in unmarked):
        return None  # Numbered folders that each count epochs of their own are separate trainings.
    dates = list(filter(_is_date, columns))
    keys = _keys(dates + [column for column in columns if column not in dates])
    if dates or some_are_marked:
        return keys
    # Several numbers with no word or date to rank them are a step only if all rise together.
    return keys if _rise_together(keys) else None


def last_of_each_pattern(labels: Iterable[str]) -> set[str]:
    """A sample that stands for all: the two highest of each pattern, since the highest may be half written."""
    by_pattern = defaultdict(list)
    for label in sorted(labels, key=lambda label: parse(label).numbers):
        by_pattern[parse(label).pattern].append(label)
    return {label for series in by_pattern.values() for label in series[-2:]}


def is_plain_count(names: Sequence[Name]) -> bool:
    """Whether there is only one way to order the names: by one counter, or by an epoch and a step that agree."""
    columns = _varying(names)
    if len(columns) == 1:
        return not _is_date(columns[0])
    return all(column[0].rank is not None for column in columns) and _rise_together(_keys(columns))


Column = tuple[Step, ...]
"""The numbers at one place of a pattern, one for each name."""


def _varying(names: Sequence[Name]) -> list[Column]:
    columns = zip(*(name.steps for name in names), strict=True)
    return [column for column in columns if len({step.value for step in column}) > 1]


def _is_date(column: Column) -> bool:
    return all(step.may_be_date for step in column)


def _keys(columns: Sequence[Column]) -> list[tuple[int, ...]]:
    return [tuple(step.value for step in row) for row in zip(*columns, strict=True)]


def _rise_together(keys: Sequence[tuple[int, ...]]) -> bool:
    """Whether no number falls while another rises."""
    return all(a <= b for low, high in pairwise(sorted(keys)) for a, b in zip(low, high, strict=True))


def _read(match: re.Match[str], before: str) -> tuple[str, list[int], int | None]:
    """What stands for a number in the pattern, the step that it holds, and that step's rank."""
    text = match[0]
    if match["time"]:
        return "{time}", [int(re.sub(r"\D", "", text).ljust(14, "0"))], None
    found = _WORD_BEFORE.search(before[-40:])
    word, gap = (found[1].lower(), found[2]) if found else ("", "")
    if _SETTINGS.fullmatch(word) or (word, gap, text) == ("h", "", "5"):  # fold2, or the end of `.h5`
        return text, [], None
    after = _WORD_AFTER.match(match.string, match.end())
    counted = after[1].lower() if after else word
    rank = next((rank for rank, words in enumerate(_COUNTERS) if re.fullmatch(words, counted)), None)
    is_measure = rank is None and _MEASURES.fullmatch(word)
    if dotted := _STEP_AND_LOSS.fullmatch(text):
        step_before_loss, step_after_loss = dotted.groups()
        if step_after_loss:
            return "{measure}.{step}", [int(step_after_loss)], rank
        if not is_measure:  # `acc_1.0.56` is two measures
            return "{step}.{measure}", [int(step_before_loss)], rank
    if is_measure or not text.isdecimal():
        return "{measure}", [], None
    if word and not gap and rank is None and _is_part_of_a_name(word, text):
        return text, [], None
    return "{step}", [int(text)], rank


def _is_part_of_a_name(word: str, digits: str) -> bool:
    """For digits that follow a word with no gap: true of `resnet50`, but not of `model50`, `net050` or `net5000`."""
    is_padded = len(digits) > 1 and digits[0] == "0"
    return not _SERIALS.fullmatch(word) and not is_padded and len(digits) < 4
