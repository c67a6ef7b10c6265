"""Sizes that are only known when the model runs, and which of them are sure to be equal.

Each free size stands as a random number of 128 bits, far above any real one. Sums and products are then plain
arithmetic, and two of them give the same number only if they are the same polynomial. Any other function of free
sizes, such as a quotient that is rounded down, is a new random number, and the same one for the same arguments.
"""

import random
from collections.abc import Hashable
from fractions import Fraction

Size = int | Fraction
"""A fraction is what a -1 in a shape may stand for, as a quotient of free sizes."""

_LEAST_FREE = 2**64


def is_free(size: Size) -> bool:
    return size.denominator != 1 or abs(size.numerator) >= _LEAST_FREE


class Symbols:
    def __init__(self) -> None:
        self._random = random.Random(0)
        self._results: dict[Hashable, Size] = {}
        self._operands: dict[Size, frozenset[Size]] = {}
        """For the result of a broadcast, the free sizes that went into it."""
        self._wanted: dict[Size, Size] = {}
        """For the length of a slice that a fixed size may cut short, the length that was asked for."""
        self.given: list[Size] = []
        """Those of the model's inputs."""
        self.sizes: set[Size] = set()
        """Those that some tensor has, and so are not negative."""
        self.equal: dict[Size, Size] = {}
        """Where a run fails unless two sizes are equal, the one that takes the place of the other."""
        self.is_impossible = False
        """Whether a node needs two fixed sizes to be equal that are not."""
        self.always_runs = True
        """False in a branch or a loop, whose nodes show nothing of the sizes outside it."""
        self.in_branch = False
        """Sizes of the inputs that meet in a loop are still taken to be equal, but a branch may depend on that."""

    def new(self) -> Size:
        return self._random.getrandbits(128) | 1 << 128

    def of(self, *function_and_arguments: Hashable) -> Size:
        if function_and_arguments not in self._results:
            self._results[function_and_arguments] = self.new()
        return self._results[function_and_arguments]

    def settled(self, size: Size) -> Size:
        while size in self.equal:
            size = self.equal[size]
        return size

    def floor_divide(self, size: Size, divisor: Size) -> Size:
        if divisor == 1:
            return size
        return self.of("//", size, divisor) if is_free(size) or is_free(divisor) or not divisor else size // divisor

    def cut_short(self, wanted: Size, available: Size) -> Size:
        """The smaller of the two."""
        is_enough = not is_free(available - wanted) and available >= wanted
        size = wanted if is_enough else self.of("min", frozenset([wanted, available]))
        if not is_free(available) and available > 1:
            self._wanted[size] = wanted
        return size

    def same(self, one: Size, other: Size) -> Size:
        """For two sizes that a node needs to be equal. A fixed one is kept, else an input's, else the first."""
        if not is_free(one) or not is_free(other):
            self.is_impossible |= self.always_runs and one != other and not (is_free(one) or is_free(other))
            return other if is_free(one) else one
        kept, dropped = sorted([self.settled(one), self.settled(other)], key=self._rank)
        if kept != dropped and (self.always_runs or (dropped in self.given and not self.in_branch)):
            self.equal[dropped] = kept
        return kept

    def broadcast(self, one: Size, other: Size) -> Size:
        """Either may be 1 when the model runs. Only the inputs' own sizes are taken to be equal where they meet."""
        if one in (other, 1) or other == 1:
            return other if one == 1 else one
        one, other = self.settled(one), self.settled(other)
        are_given = one in self.given and other in self.given
        if one == other or are_given or not is_free(one) or not is_free(other):
            return self.same(one, other)
        for short, full in (one, other), (other, one):
            if short in self._wanted and self.settled(self._wanted[short]) == full:
                return self.same(full, short)
        operands = self._operands.get(one, frozenset([one])) | self._operands.get(other, frozenset([other]))
        size = self.of("broadcast", operands)
        self._operands[size] = operands
        return size

    def _rank(self, size: Size) -> int:
        return self.given.index(size) if size in self.given else len(self.given)
