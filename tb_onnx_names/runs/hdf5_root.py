"""Reads the root of an HDF5 file in a helper process.

The HDF5 library crashes on some damaged files and loops forever on others, and runs are listed inside TensorBoard.
"""

import atexit
import os
import pickle
import sys
import time
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from threading import Lock, Timer
from typing import Any, BinaryIO, NamedTuple

from tb_onnx_names.runs import files
from tb_onnx_names.runs.failures import Unreachable

_SECONDS = 3.0
"""How long the library may work on one file, not counting the time that it waits for pieces of it."""
_SECONDS_TO_START = 120.0
_SCRIPT = os.path.join(os.path.dirname(__file__), "hdf5_helper.py")
_helpers: dict[int, Popen[bytes]] = {}
"""By process id, so that a fork does not talk to its parent's."""
_lock = Lock()


class Root(NamedTuple):
    attributes: set[str]
    members: set[str]
    model_config: bytes | None


class _HelperEnded(Exception):
    """It crashed, ran out of time, or was killed."""


def read(path: str) -> Root:
    """Raises OSError if the file is damaged, or shorter than its header says."""
    # The library never opens the file itself. Its lock would make the training job fail when it next saves.
    with files.opened(path) as file, _lock:
        # A helper may have been killed for another reason, so a file is damaged only if it ends a second one too.
        for _ in range(2):
            try:
                if root := _ask(_helper(), file):
                    return root
                break
            except _HelperEnded:
                _stop()
            except BaseException:
                _stop()
                raise
    raise OSError("the HDF5 library cannot read it")


def _helper() -> Popen[bytes]:
    if os.getpid() not in _helpers:
        try:
            # NumPy would start a thread for each core, which the helper never uses.
            command, settings = [sys.executable, "-P", _SCRIPT], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            _helpers[os.getpid()] = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=settings)
            _receive(_helpers[os.getpid()], _SECONDS_TO_START)
        except (OSError, _HelperEnded) as error:
            raise Unreachable(
                "The helper process that reads HDF5 files did not start. Check that this Python can start another, "
                'and that `python -c "import h5py"` works.'
            ) from error
    return _helpers[os.getpid()]


def _ask(helper: Popen[bytes], file: BinaryIO) -> Root | None:
    """Sends the helper each piece of the file that it asks for. None if it finds the file damaged."""
    file.seek(0, os.SEEK_END)
    _send(helper, file.tell())
    seconds_left = _SECONDS
    while True:
        asked = time.monotonic()
        request, arguments = _receive(helper, seconds_left)
        seconds_left -= time.monotonic() - asked
        if request == "answer":
            return Root(*arguments) if arguments else None
        offset, size = arguments
        file.seek(offset)
        _send(helper, file.read(size))


def _send(helper: Popen[bytes], message: int | bytes) -> None:
    assert helper.stdin
    try:
        pickle.dump(message, helper.stdin)
        helper.stdin.flush()
    except OSError as error:  # Windows reports a broken pipe as an invalid argument.
        raise _HelperEnded from error


def _receive(helper: Popen[bytes], seconds: float) -> tuple[str, tuple[Any, ...]]:
    """Windows cannot wait for a pipe with a timeout, so a timer kills the helper, which closes the pipe."""
    assert helper.stdout
    timer = Timer(seconds, helper.kill)
    timer.start()
    try:
        request, arguments = pickle.load(helper.stdout)
    except (EOFError, OSError, pickle.UnpicklingError) as error:
        raise _HelperEnded from error
    finally:
        timer.cancel()
    return request, arguments


@atexit.register
def _stop() -> None:
    if helper := _helpers.pop(os.getpid(), None):
        with suppress(OSError), helper:
            helper.kill()
