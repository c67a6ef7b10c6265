"""The helper process of hdf5_root.py. It imports nothing of this package, and ends when its input is closed."""

import pickle
import signal
import sys
from typing import Any

import h5py

CPU_SECONDS = 1


class ParentsFile:
    """A file that the parent process has open."""

    def read(self, size: int) -> bytes:
        return bytes(_call("read", size))

    def seek(self, offset: int, whence: int = 0) -> None:
        _call("seek", offset, whence)

    def tell(self) -> int:
        return int(_call("tell"))


def _call(name: str, *arguments: object) -> Any:
    """Sends the parent a request, and waits for its reply."""
    pickle.dump((name, arguments), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    return pickle.load(sys.stdin.buffer)


def _root(path: str | None) -> tuple[set[str], set[str], bytes | None] | tuple[()]:
    """The fields of `hdf5_root.Root`, or nothing for a damaged file.

    Only the names of the members are read, so no external link is followed.
    """
    try:
        # A lock would make the training job fail when it next saves to this file.
        with h5py.File(path, locking=False) if path else h5py.File(ParentsFile()) as file:
            config = file.attrs.get("model_config")
            if config is not None:
                config = config.encode() if isinstance(config, str) else bytes(memoryview(config))
            return set(file.attrs), set(file), config
    except Exception:  # h5py raises a dozen unrelated types for damaged bytes
        return ()


if __name__ == "__main__":
    path = pickle.load(sys.stdin.buffer)
    while True:
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)  # its signal ends the process
        # The reply to an answer is the next path.
        path = _call("answer", *_root(path))
