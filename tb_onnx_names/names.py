"""Unique names, for ops and for nodes."""

from collections import Counter
from collections.abc import Iterable


class Names:
    """Hands out each name once, and after that with `_1`, `_2` and so on, as TensorFlow does.

    A name in `taken` is never handed out. One in `reserved` goes only to a caller that asks as its owner.
    """

    def __init__(self, taken: Iterable[str] = (), reserved: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._reserved = set(reserved)
        self._last_number: Counter[str] = Counter()

    def take(self, wanted: str, *, owner: bool = False) -> str:
        if owner:
            self._reserved.discard(wanted)
        name = wanted
        while name in self._taken or name in self._reserved:
            self._last_number[wanted] += 1
            name = f"{wanted}_{self._last_number[wanted]}"
        self._taken.add(name)
        return name
