"""Weights that are read when they are asked for, so that an export holds one at a time."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np


class LazyWeights(Mapping[str, np.ndarray]):
    def __init__(self, readers: Mapping[str, Callable[[], np.ndarray]]) -> None:
        self._readers = readers

    def __getitem__(self, name: str) -> np.ndarray:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)
