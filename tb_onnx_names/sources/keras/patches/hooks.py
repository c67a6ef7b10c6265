"""Temporary hooks into Keras and TensorFlow, which offer no way to watch a trace or to build without weights."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

from tb_onnx_names.sources.keras.patches import table

Original = Callable[..., Any]
"""The method or function that a hook stands in for. It is the hook's first argument."""

_LOCK = threading.RLock()
_ABSENT = object()


class Hooks(ExitStack):
    """Hooks that act in this thread only, and are gone when the `with` block ends."""

    def __enter__(self) -> "Hooks":
        self.enter_context(_LOCK)
        return self

    def add(self, target: str, hook: Callable[..., Any]) -> None:
        """Calls of a method or function that the table lists become `hook(original, *args, **kwargs)`."""
        for owner, name in table.to_replace(target):
            self._replace(owner, name, hook)

    def skip(self, target: str) -> None:
        self.add(target, lambda *args, **kwargs: None)

    def hold_setting(self, name: str, value: object) -> None:
        """Replaces one of Keras 3's settings, which it keeps by thread."""
        settings = table.private("keras.src.backend.common.global_state")
        self.callback(settings.set_global_attribute, name, settings.get_global_attribute(name))
        settings.set_global_attribute(name, value)

    def _replace(self, owner: object, name: str, hook: Callable[..., Any]) -> None:
        original, thread = getattr(owner, name), threading.get_ident()

        @wraps(original)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            return hook(original, *args, **kwargs) if threading.get_ident() == thread else original(*args, **kwargs)

        vars(hooked)["autograph_info__"] = None  # AutoGraph does not rewrite what carries this mark.
        if name == "call":  # Keras 2 reads from this which arguments a layer takes.
            vars(hooked)["__signature__"] = inspect.signature(original)
        if name in vars(owner):
            self.callback(setattr, owner, name, original)
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, hooked)


@contextmanager
def overridden(layer: object, **values: object) -> Iterator[None]:
    """Sets attributes for a while, out of sight of Keras's attribute tracking."""
    state = vars(layer)
    before = {name: state.get(name, _ABSENT) for name in values}
    state.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is _ABSENT:
                del state[name]
            else:
                state[name] = value
