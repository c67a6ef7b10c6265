"""Recognizes checkpoints by the names in a folder. Their files are opened only when a choice depends on them."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from tb_onnx_names.runs import contents, files, state_file, steps
from tb_onnx_names.runs.stored import WHOLE_MODELS, FileKind, Stamp

LOGGED_MODELS = "onnx_names"
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_KERAS_FOLDER = ("config.json", "metadata.json", "model.weights.h5")
_SHARD = re.compile(r"_\d{5}\.weights\.h5$")
_SUFFIXES: dict[str, FileKind] = {
    ".keras": "keras",
    ".weights.h5": "keras_weights",
    contents.SHARD_LIST: "keras_weights",
    ".h5": "hdf5_weights",
    ".hdf5": "hdf5_weights",
    ".hdf": "hdf5_weights",
    ".hd5": "hdf5_weights",
}


@dataclass(frozen=True)
class Boundary:
    """The folders that the operator gave, with links resolved. Nothing outside them is opened."""

    folders: tuple[str, ...]

    @property
    def local_folders(self) -> tuple[str, ...]:
        return tuple(folder for folder in self.folders if not files.is_remote(folder))

    def holds(self, path: str) -> bool:
        real = files.real(path)
        return any(files.relative(real, folder) is not None for folder in self.folders)


@dataclass(eq=False)
class Candidate:
    named_kind: FileKind
    path: str
    members: tuple[str, ...]
    """The files that its name implies. The first one dates it."""
    label: str
    boundary: Boundary
    certain: bool = True
    """Whether it is known to be this run's. Others are offered, and never chosen."""

    @property
    def id(self) -> str:
        return hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]

    @property
    def name(self) -> steps.Name:
        return steps.parse(self.label)

    @cached_property
    def modified(self) -> float:
        stamp = files.stamp(self.members[0])
        return stamp.modified_ns / 1e9 if stamp else 0.0

    @cached_property
    def stamps(self) -> tuple[Stamp, ...]:
        paths = list(self.members)
        if self.path.endswith(contents.SHARD_LIST):
            if self.boundary.holds(self.path) and (shard_list := files.stamp(self.path)):
                paths += [files.join(files.parent(self.path), name) for name in contents.shard_names(shard_list)]
        elif self.named_kind != "tf_checkpoint" and self.path != self.members[0]:
            paths += _files_below(self.path, self.named_kind)
        return tuple(filter(None, map(files.stamp, dict.fromkeys(paths))))

    @cached_property
    def is_outside(self) -> bool:
        return not all(self.boundary.holds(stamp.path) for stamp in self.stamps)

    @cached_property
    def contents(self) -> contents.Contents:
        if self.is_outside:
            return contents.Contents(self.named_kind, "a link leads from it to a file outside the folders given")
        return contents.inspect(self.named_kind, self.path, self.stamps)

    @property
    def is_whole(self) -> bool:
        """A damaged HDF5 file counts, since it may be a whole model."""
        return self.contents.kind in WHOLE_MODELS or bool(self.contents.damage and self.named_kind == "hdf5_weights")


Found = tuple[FileKind, str, tuple[str, ...]]
"""A checkpoint's kind by its name, its path, and its files."""


def folder_model(folder: str, listing: files.Listing) -> Found | None:
    """The model that a folder is, as a whole."""
    if files.name(files.parent(folder)) == LOGGED_MODELS and "model.json" in listing.files:
        return "logged_model", folder, (files.join(folder, "model.json"),)
    for name in SAVED_MODEL_FILES:
        if name in listing.files:
            return "saved_model", folder, (files.join(folder, name),)
    if all(name in listing.files for name in _KERAS_FOLDER):
        return "keras", folder, tuple(files.join(folder, name) for name in _KERAS_FOLDER)
    return None


def in_folder(folder: str, listing: files.Listing) -> Iterator[Found]:
    """The checkpoints among a folder's own files."""
    parts = defaultdict(list)
    sharded = {name.removesuffix(contents.SHARD_LIST) for name in listing.files if name.endswith(contents.SHARD_LIST)}
    for name in listing.files:
        if name.endswith(".index") or ".data-" in name:
            if (prefix := state_file.prefix_of(name)) != name:
                parts[prefix].append(files.join(folder, name))
        elif (kind := kind_by_name(name)) and not (sharded and _SHARD.sub("", name) in sharded):
            yield kind, files.join(folder, name), (files.join(folder, name),)
    for prefix, paths in parts.items():
        # Other programs write .index files too.
        if not paths[0].endswith(".index") or re.search("ckpt|checkpoint|model|weights", prefix):
            yield "tf_checkpoint", files.join(folder, prefix), tuple(reversed(paths))


def kind_by_name(name: str) -> FileKind | None:
    name = name.lower()
    if not name.endswith(tuple(_SUFFIXES)):
        return None
    return next(kind for suffix, kind in _SUFFIXES.items() if name.endswith(suffix))


def looks_like_keras(path: str) -> bool:
    """For a file that the user named, whatever its extension."""
    with suppress(OSError), files.opened(path) as file:
        return bool(kind_by_name(path)) or file.read(4) == b"\x89HDF"
    return False


def shard_list_of(path: str) -> str:
    """The `.weights.json` that a shard belongs to, or the path itself."""
    for shard_list in _SHARD.sub(contents.SHARD_LIST, path), path.removesuffix(".weights.h5") + contents.SHARD_LIST:
        if files.stamp(shard_list) and (_SHARD.search(path) or not files.stamp(path)):
            return shard_list
    return path


def _files_below(folder: str, kind: FileKind) -> Iterator[str]:
    """A SavedModel may share its folder with a run, so only its own parts count."""
    if kind == "saved_model":
        pending = [files.join(folder, "variables"), files.join(folder, "assets")]
        yield files.join(folder, "keras_metadata.pb")
    else:
        pending = [folder]
    while pending:
        listing = files.listing(current := pending.pop())
        yield from (files.join(current, name) for name in listing.files)
        pending += [files.join(current, name) for name in listing.folders if name not in listing.links]
