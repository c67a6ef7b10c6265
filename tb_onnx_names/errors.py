"""The failures that a user can cause. Each message names the culprit, by the user's name for it, and the remedy."""

from collections.abc import Iterable, Mapping
from typing import Any


class ExportError(Exception):
    """An export or import was refused, or failed."""

    def __init__(self, message: str, mapping: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.mapping = mapping
        """What was known of the model when it failed, where that helps to find the cause."""

    def __reduce__(self) -> tuple[object, ...]:
        """Lets the error cross to another process. By default `pickle` calls `__init__` with the message alone."""
        return _restored, (type(self), self.args), vars(self)


def _restored(kind: type[ExportError], args: tuple[object, ...]) -> ExportError:
    return kind.__new__(kind, *args)


class UnsupportedOpsError(ExportError):
    """The model holds ops that cannot be converted. `mapping` marks each one."""


class ChoiceError(ExportError):
    """Only the user can tell which value an option should have."""

    def __init__(self, message: str, option: str, candidates: Iterable[str | bool]) -> None:
        super().__init__(message)
        self.option = option
        self.candidates = tuple(candidates)
        """The values to choose among, the likeliest first."""


class VerificationError(ExportError):
    """ONNX Runtime and TensorFlow disagree. `mapping` names the first scope that differs."""


class UncheckableError(ExportError):
    """The model cannot be run for a check. An export or an import can do without the check, but a comparison cannot."""

    def __init__(self, cause_and_remedy: str) -> None:
        super().__init__(f"{cause_and_remedy} Or skip the check with --no-verify.")
        self.cause_and_remedy = cause_and_remedy


def listed(names: Iterable[str], most: int = 12) -> str:
    """Quotes names for a message: `'a', 'b' and 3 more`."""
    quoted = [f"'{name}'" for name in names]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most} more"]
    if len(quoted) < 2:
        return "".join(quoted)
    return f"{', '.join(quoted[:-1])} and {quoted[-1]}"
