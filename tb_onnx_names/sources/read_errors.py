"""Tells a damaged file from the other reasons why reading one can fail."""

import errno
import os
from types import ModuleType

from tb_onnx_names.errors import ExportError

_OF_THE_SYSTEM = (errno.EACCES, errno.EPERM, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)


def raise_unless_damage(error: Exception, label: str) -> None:
    """For code that takes any failure of a parser for damage. A fault of ours, or of the system, is none."""
    lacks_function = isinstance(error, AttributeError) and isinstance(error.obj, ModuleType)
    if lacks_function or isinstance(error, ImportError | NameError | MemoryError):
        raise error
    if isinstance(error, OSError) and error.errno and error.errno in _OF_THE_SYSTEM:
        raise ExportError(f"'{label}' cannot be read: {os.strerror(error.errno)}. Fix that, and try again.") from error
