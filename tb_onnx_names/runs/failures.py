"""Tells a failure that says nothing about a file, such as a lost connection, from one that does."""

import errno

from tb_onnx_names.errors import ExportError

_TEMPORARY = {
    *(errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN, errno.ENOTCONN),  # as network drives report it
    *(errno.ECONNABORTED, errno.ECONNREFUSED, errno.ECONNRESET),
    *(errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH),
    *(errno.EMFILE, errno.ENFILE, errno.ENOMEM),
}


class Unreachable(ExportError):
    """A file could not be looked at just now.

    It is no `OSError`, so nothing takes it for a missing or damaged file, and no cache keeps it.
    """


def unreachable(path: str, cause: str) -> Unreachable:
    return Unreachable(
        f"'{path}' could not be reached: {cause[:300].rstrip('.')}. Check the connection and your access to it, and "
        "try again."
    )


def raise_if_temporary(error: OSError, path: str) -> None:
    if error.errno in _TEMPORARY:
        raise unreachable(path, error.strerror or "") from error
