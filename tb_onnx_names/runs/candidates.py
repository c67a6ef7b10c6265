"""Recognizes checkpoints by the names in a folder. Their files are opened only when a choice depends on them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tb_onnx_names.runs import contents, files, logged_models, remote, state_file, steps
from tb_onnx_names.runs.contents import Contents
from tb_onnx_names.runs.logged_models import LOGGED_MODELS, MODEL_FILE
from tb_onnx_names.runs.stored import WHOLE_MODELS, FileKind, Stamp

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
SAVED_MODEL_FOLDERS = ("variables", "assets")
_KERAS_FOLDER = ("config.json", "metadata.json", "model.weights.h5")
_ORBAX_FILES = ("_CHECKPOINT_METADATA", "orbax.checkpoint", "_METADATA", "manifest.ocdbt")
"""Each version of Orbax puts at least one of these into a checkpoint's folder."""
_OLD_CHECKPOINT = re.compile(r"\.ckpt(-\d+)?(-\d{5}-of-\d{5})?$")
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
_SUFFIX = re.compile(f"({'|'.join(map(re.escape, _SUFFIXES))})$")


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
    """A checkpoint that an export may take: weights alone, or a whole model."""

    named_kind: FileKind
    """The kind that its name suggests. `contents.kind` is the kind that it turns out to be."""
    path: str
    members: tuple[str, ...]
    """The files that its name implies. The first one dates it."""
    label: str
    """Its path from the experiment's folder, as messages show it."""
    boundary: Boundary
    certain: bool = True
    """Whether it is known to be this run's. Others are offered, and never chosen."""
    has_namesake: bool = False
    """Whether it is a TensorFlow checkpoint whose prefix is also the name of a model's folder."""

    @property
    def own_path(self) -> str:
        """A path that means this checkpoint and no other."""
        return self.members[0] if self.has_namesake else self.path

    @property
    def id(self) -> str:
        return files.opaque_id(self.own_path)

    @property
    def is_logged(self) -> bool:
        return self.named_kind == "logged_model"

    @property
    def name(self) -> steps.Name:
        return steps.parse(logged_models.without_name(self.label) if self.is_logged else self.label)

    @cached_property
    def modified(self) -> float:
        stamp = files.stamp(self.members[0])
        return stamp.modified_ns / 1e9 if stamp else 0.0

    @cached_property
    def stamps(self) -> tuple[Stamp, ...]:
        """All its files that exist, the first member first."""
        paths = list(self.members)
        if self.path.endswith(contents.SHARD_LIST):
            if self.boundary.holds(self.path) and (shard_list := files.stamp(self.path)):
                with suppress(OSError):  # `contents` reports it
                    paths += [files.join(files.parent(self.path), name) for name in contents.shard_names(shard_list)]
        elif self.named_kind in WHOLE_MODELS and self.path != self.members[0]:
            paths += _files_below(self.path, self.named_kind)
        return tuple(filter(None, map(files.stamp, dict.fromkeys(paths))))

    @cached_property
    def is_outside(self) -> bool:
        return not all(self.boundary.holds(stamp.path) for stamp in self.stamps)

    @cached_property
    def contents(self) -> Contents:
        if self.is_outside:
            return Contents(self.named_kind, "a link leads from it to a file outside the folders given")
        return contents.inspect(self.named_kind, self.path, self.stamps)

    @property
    def presumed(self) -> Contents:
        """For a look at many checkpoints. A remote one is not opened, and is taken for what its name says."""
        return Contents(self.named_kind) if files.is_remote(self.path) else self.contents

    @property
    def is_only_weights(self) -> bool:
        """Whether it is safe to presume so. A `.h5` file is as often a whole model."""
        return self.presumed.kind in ("keras_weights", "tf_checkpoint")

    @property
    def is_whole(self) -> bool:
        """Whether it brings its own graph. A damaged HDF5 file counts, since it may be a whole model."""
        return self.contents.kind in WHOLE_MODELS or bool(self.contents.damage and self.named_kind == "hdf5_weights")

    def is_same_model(self, other: "Candidate") -> bool:
        """For two whole Keras models: whether they differ at most in their weights, as far as their formats tell."""
        if self.contents.architecture != other.contents.architecture:
            return False
        if self is other or not self.contents.architecture or self.contents.kind != other.contents.kind:
            return True
        return self.keras_digest == other.keras_digest

    @property
    def keras_digest(self) -> str | None:
        """None if it was changed or removed a moment ago."""
        with suppress(*contents.DAMAGE):
            return contents.keras_digest(self.path, self.stamps)
        return None


class Found(NamedTuple):
    """A checkpoint in a listing. The fields are those of `Candidate`."""

    named_kind: FileKind
    path: str
    members: tuple[str, ...]


def tell_namesakes_apart(found: list[Candidate]) -> None:
    """In Keras 2, `save("model")` and `save_weights("model")` give one path. The weights go by `model.index` then."""
    models = {each.path for each in found if each.named_kind != "tf_checkpoint"}
    for each in found:
        if each.named_kind == "tf_checkpoint" and each.path in models:
            each.has_namesake = True
            each.label += each.own_path.removeprefix(each.path)


def date_ahead(found: Iterable[Candidate]) -> None:
    """Fetches the times of remote checkpoints side by side, for a caller that will need them all."""
    remote.ask_ahead(each.members[0] for each in found if files.is_remote(each.path))


def folder_model(folder: str, listing: files.Listing) -> Found | None:
    """The model that a folder is, as a whole."""
    if files.name(files.parent(folder)) == LOGGED_MODELS and MODEL_FILE in listing.files:
        return Found("logged_model", folder, (files.join(folder, MODEL_FILE),))
    for name in SAVED_MODEL_FILES:
        if name in listing.files:
            return Found("saved_model", folder, (files.join(folder, name),))
    if all(name in listing.files for name in _KERAS_FOLDER):
        return Found("keras", folder, tuple(files.join(folder, name) for name in _KERAS_FOLDER))
    for name in _ORBAX_FILES:
        if name in listing.files:
            return Found("orbax", folder, (files.join(folder, name),))
    return None


def held_by(folder: str, listing: files.Listing) -> Iterator[Found]:
    """The model that a folder is, or else the checkpoints in it. A SavedModel may share its folder with others."""
    if model := folder_model(folder, listing):
        yield model
    if not model or model.named_kind == "saved_model":
        yield from in_folder(folder, listing)


def not_among(found: list[Candidate], known: list[Candidate]) -> list[Candidate]:
    """Each of those found once, unless it is known under another path. Links and model folders give second paths."""
    if not found:
        return []
    seen = {files.real(each.members[0]) for each in known}
    new = []
    for each in found:
        if (file := files.real(each.members[0])) not in seen:
            seen.add(file)
            new.append(each)
    return new


def in_folder(folder: str, listing: files.Listing) -> Iterator[Found]:
    """The checkpoints among a folder's own files."""
    parts = defaultdict(list)
    sharded, with_meta, with_index = (_stems(listing, suffix) for suffix in (contents.SHARD_LIST, ".meta", ".index"))
    for name in listing.files:
        path = files.join(folder, name)
        if name.endswith(".index") or ".data-" in name:
            if (prefix := state_file.prefix_of(name)) != name:
                parts[prefix].append(path)
        elif (kind := kind_by_name(name)) and _SHARD.sub("", name) not in sharded:
            yield Found(kind, path, (path,))
        elif (_OLD_CHECKPOINT.search(name) or name in with_meta) and name not in with_index:
            yield Found("old_tf_checkpoint", path, (path,))
    for prefix, paths in parts.items():
        # Names are in order, so data files come before the index. An index alone may be another program's.
        has_data = not paths[0].endswith(".index")
        if has_data or re.search("ckpt|checkpoint|model|weights", prefix):
            yield Found("tf_checkpoint", files.join(folder, prefix), tuple(reversed(paths)))


def kind_by_name(name: str) -> FileKind | None:
    suffix = _SUFFIX.search(name.lower())
    return _SUFFIXES[suffix[0]] if suffix else None


def shard_list_of(path: str) -> str:
    """The `.weights.json` that a shard belongs to, or the path itself."""
    if _SHARD.search(path):
        shard_list = _SHARD.sub(contents.SHARD_LIST, path)
    else:
        # Given `a.weights.h5` and a shard size, Keras writes `a.weights.json` instead.
        shard_list = path if files.stamp(path) else path.removesuffix(".weights.h5") + contents.SHARD_LIST
    return shard_list if files.stamp(shard_list) else path


def _stems(listing: files.Listing, suffix: str) -> set[str]:
    return {name.removesuffix(suffix) for name in listing.files if name.endswith(suffix)}


def _files_below(folder: str, kind: FileKind) -> Iterator[str]:
    """A SavedModel may share its folder with a run, so only its own parts count."""
    pending = [folder]
    if kind == "saved_model":
        pending = [files.join(folder, part) for part in SAVED_MODEL_FOLDERS]
        yield files.join(folder, "keras_metadata.pb")
    while pending:
        listing = files.listing(current := pending.pop())
        yield from (files.join(current, name) for name in listing.files)
        pending += [files.join(current, name) for name in listing.folders if name not in listing.links]
