"""Reads HDF5 files without following anything that leads out of them, and their arrays without a second copy.

h5py's low-level interface is used throughout: its objects would cost more than reading a network's weights does.
"""

import math
from functools import cached_property
from typing import Any

import h5py
import ml_dtypes
import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.sources.lazy_weights import FilePart, StoredArray

MOST_EXPANSION = 100
"""How many times its stored size an array or a member of an archive may take, once it is over `SMALL`."""
SMALL = 64 << 20


class Group:
    def __init__(self, identifier: Any, window: FilePart) -> None:
        self._id = identifier
        self._window = window
        self._groups: dict[str, Group | None] = {}

    @classmethod
    def root(cls, window: FilePart) -> "Group":
        return cls(h5py.File(window)["/"].id, window)

    def names(self) -> list[str]:
        return list(self._names)

    @cached_property
    def _names(self) -> dict[str, int]:
        """The kind of link behind each name."""
        kinds: dict[str, int] = {}
        self._id.links.iterate(lambda name, link: kinds.__setitem__(name.decode(), link.type), info=True)
        return kinds

    def attribute(self, name: str) -> Any:
        """Text, a list of texts, or None."""
        value = h5py.Group(self._id).attrs.get(name)
        return [_text(item) for item in value] if isinstance(value, np.ndarray) else _text(value)

    def group(self, path: str) -> "Group | None":
        # Keras 2 on Windows joins the parts of a path with backslashes, which HDF5 takes for one name.
        folder, _, last = path.rpartition("/")
        joined = folder.replace("/", "\\")
        return self._below(path) or self._below(f"{joined}/{last}") or self._below(f"{joined}\\{last}")

    def _below(self, path: str) -> "Group | None":
        found = self
        for name in filter(None, path.split("/")):
            child = found._child(name)
            if child is None:
                return None
            found = child
        return found

    def _child(self, name: str) -> "Group | None":
        if name not in self._groups:
            member = self._open(name)
            self._groups[name] = Group(member, self._window) if isinstance(member, h5py.h5g.GroupID) else None
        return self._groups[name]

    def holds_arrays(self) -> bool:
        """At any depth. A damaged file may have a group inside itself."""
        pending, seen = [self], {self._id}
        for group in pending:
            for member in map(group._open, group.names()):
                if not isinstance(member, h5py.h5g.GroupID):
                    return True
                if member not in seen:
                    seen.add(member)
                    pending.append(Group(member, self._window))
        return False

    def array(self, path: str) -> StoredArray | np.ndarray:
        """One that is stored in one piece is left in the file. Any other, such as a compressed one, is read now."""
        folder, _, name = path.rpartition("/")
        group = self.group(folder)
        if group is None or not group._has(name):
            raise KeyError(path)
        data = h5py.h5d.open(group._id, name.encode())
        shape, dtype, offset = data.shape, data.dtype, data.get_offset()
        if dtype == "V2":  # HDF5 has no bfloat16, so Keras stores it as two plain bytes.
            dtype = np.dtype(ml_dtypes.bfloat16)
        size = math.prod(shape) * dtype.itemsize
        if offset is not None and not dtype.hasobject and offset + size <= self._window.size:
            return StoredArray(shape, dtype, self._window, offset)
        dataset = h5py.Dataset(data)
        if dataset.external or dataset.is_virtual:
            raise self._outside(path)
        if size > max(SMALL, MOST_EXPANSION * min(data.get_storage_size(), self._window.size)):
            raise ExportError(
                f"'{self._window.label}' declares {size:,} bytes for '{path}', which is over the limit of "
                f"{MOST_EXPANSION} times what it stores. Save the weights again with Keras."
            )
        return np.asarray(dataset[()], dataset.dtype).view(dtype)

    def _open(self, name: str) -> Any:
        """A group, an array, or None."""
        return h5py.h5o.open(self._id, name.encode()) if self._has(name) else None

    def _has(self, name: str) -> bool:
        """Raises if the name is a link to another place."""
        if name not in self._names:
            return False
        if self._names[name] != h5py.h5l.TYPE_HARD:
            raise self._outside(name)
        return True

    def _outside(self, name: str) -> ExportError:
        return ExportError(
            f"'{self._window.label}' keeps '{name}' behind a link or in an external file, which could be any file of "
            "this machine. Save the weights again with Keras, which writes them into the file itself."
        )


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value
