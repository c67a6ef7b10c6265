"""Reads the root of an HDF5 file in a helper process.

The HDF5 library crashes on some damaged files and loops forever on others, and runs are listed inside TensorBoard.
"""

import atexit
import os
import pickle
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from threading import Lock
from typing import BinaryIO, NamedTuple

from tb_onnx_names.runs import files

_SCRIPT = os.path.join(os.path.dirname(__file__), "hdf5_helper.py")
_helpers: dict[int, Popen[bytes]] = {}
"""By process id, so that a fork does not talk to its parent's."""
_lock = Lock()


class Root(NamedTuple):
    attributes: set[str]
    members: set[str]
    model_config: bytes | None


def read(path: str) -> Root:
    """Raises OSError if the file is damaged, or shorter than its header says."""
    with files.opened(path) as file, _lock:
        for _ in range(2):  # a helper that was killed says nothing about this file
            try:
                if root := _ask(None if files.is_remote(path) else path, file):
                    return root
                break
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                _stop()
            except BaseException:
                _stop()
                raise
    raise OSError("the HDF5 library cannot read it")


def _ask(path: str | None, file: BinaryIO) -> Root | None:
    """The helper opens a local file itself, and asks for the pieces that it needs of a remote one."""
    if os.getpid() not in _helpers:
        _helpers[os.getpid()] = Popen([sys.executable, "-P", _SCRIPT], stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    helper = _helpers[os.getpid()]
    assert helper.stdin and helper.stdout
    message: object = path
    while True:
        pickle.dump(message, helper.stdin)
        helper.stdin.flush()
        call, arguments = pickle.load(helper.stdout)
        if call == "answer":
            return Root(*arguments) if arguments else None
        message = getattr(file, call)(*arguments)


@atexit.register
def _stop() -> None:
    if helper := _helpers.pop(os.getpid(), None):
        with suppress(OSError), helper:
            helper.kill()
