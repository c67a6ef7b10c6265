"""What was made of the last model, so that another checkpoint of it is neither read nor converted again."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Memory:
    """Holds one model, under one key, and never a weight.

    The tab's worker keeps one from task to task. Every other export starts with an empty one.
    """

    def __init__(self) -> None:
        self._key: object = None
        self._steps: dict[str, tuple[object, Any]] = {}

    def model(self, key: object, read: Callable[[], T]) -> T:
        """The model that `read` gives. `key` is all that it depends on: another key forgets everything."""
        if key != self._key:
            self.release()
            self._key = key
        return self.step("model", None, read)

    def step(self, name: str, arguments: object, make: Callable[[], T]) -> T:
        """The result of a later step on that model. It is made again when the step's `arguments` change."""
        if name not in self._steps or self._steps[name][0] != arguments:
            self._steps.pop(name, None)
            self._steps[name] = arguments, make()
        return self._steps[name][1]

    def release(self) -> None:
        self._key = None
        self._steps.clear()
