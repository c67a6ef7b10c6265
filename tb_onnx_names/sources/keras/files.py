"""Opens what Keras saves: a `.keras` archive or folder, an HDF5 file, or the shards of one."""

import json
import os
import re
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs.candidates import Boundary
from tb_onnx_names.runs.contents import SHARD_LIST
from tb_onnx_names.runs.keras_json import LARGEST_JSON
from tb_onnx_names.runs.stored import Checkpoint
from tb_onnx_names.sources.keras.hdf5 import MOST_EXPANSION, SMALL, Group
from tb_onnx_names.sources.keras.patches.table import raise_if_about_versions
from tb_onnx_names.sources.keras.trace import cause_of
from tb_onnx_names.sources.lazy_weights import FilePart
from tb_onnx_names.sources.read_errors import raise_unless_damage

WEIGHTS = "model.weights.h5"
_ZIP_HEADER = struct.Struct("<26xHH")
"""A member's header, down to the lengths of the two fields that lie between it and the data."""


class KerasFile(ExitStack):
    """The arrays that it gave stay readable after it is closed."""

    def __init__(self, checkpoint: Checkpoint, roots: Sequence[str]) -> None:
        super().__init__()
        self.label = checkpoint.label
        self.is_whole_model = checkpoint.kind in ("keras", "hdf5_model")
        self._checkpoint = checkpoint
        self._boundary = Boundary(tuple(roots))
        self._checksum: Future[None] | None = None

    def config(self) -> tuple[str, str]:
        """A whole model's JSON, and the version of Keras that wrote it."""
        if self._checkpoint.kind == "keras":
            return self._text("config.json"), json.loads(self._text("metadata.json"))["keras_version"]
        root = self.roots[0]
        weights = root.group("model_weights") or root
        return root.attribute("model_config"), root.attribute("keras_version") or weights.attribute("keras_version")

    def training_config(self) -> str | None:
        """How a whole model in HDF5 was compiled. Other formats keep that inside the model's configuration."""
        return self.roots[0].attribute("training_config") if self._checkpoint.kind == "hdf5_model" else None

    @cached_property
    def roots(self) -> list[Group]:
        """The top group of each HDF5 file."""
        path = self._checkpoint.path
        if self._checkpoint.kind == "keras":
            return [Group.root(self._member(WEIGHTS) if self._zip else self._window(os.path.join(path, WEIGHTS)))]
        return [Group.root(self._window(each)) for each in self.hdf5_paths()]

    def hdf5_paths(self) -> list[str]:
        """The file itself, or the shards that it lists."""
        path = self._checkpoint.path
        if not path.endswith(SHARD_LIST):
            return [path]
        shards = json.loads(Path(path).read_bytes())["weight_map"].values()
        names = {name for entry in shards for name in ([entry] if isinstance(entry, str) else entry)}
        return [self._inside(Path(path).parent / name) for name in sorted(names)]

    def asset_names(self) -> list[str]:
        """The members that hold what layers saved beside their weights, such as vocabularies."""
        names = [name for name in self._names if name.startswith("assets/")]
        for name in names:
            steps = re.split(r"[/\\]", name)
            if ".." in steps or any(PureWindowsPath(step).drive for step in steps):
                raise self._outside(name)
        return names

    @contextmanager
    def assets(self, place: str) -> Iterator[str | None]:
        """A folder with copies of the files that one layer saved, if there are any."""
        prefix = PurePosixPath("assets", place)
        names = [name for name in map(PurePosixPath, self.asset_names()) if name.is_relative_to(prefix)]
        with tempfile.TemporaryDirectory() as folder:
            for name in names:
                target = Path(folder, name.relative_to(prefix))
                target.parent.mkdir(parents=True, exist_ok=True)
                with self.open(str(name)) as source, target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            yield folder if names else None

    def check(self) -> None:
        """Raises if the weights in an archive are not those that were written."""
        if self._checksum:
            self._checksum.result()

    @cached_property
    def _zip(self) -> zipfile.ZipFile | None:
        if self._checkpoint.kind != "keras" or os.path.isdir(self._checkpoint.path):
            return None
        archive = self.enter_context(zipfile.ZipFile(self._checkpoint.path))
        size = sum(member.file_size for member in archive.infolist())
        if size > max(SMALL, MOST_EXPANSION * os.path.getsize(self._checkpoint.path)):
            raise ExportError(
                f"'{self.label}' would expand to {size:,} bytes, which is over the limit of {MOST_EXPANSION} times its "
                "own size. Save the model again with Keras, which does not compress it."
            )
        return archive

    @cached_property
    def _names(self) -> list[str]:
        if self._zip:
            return [member.filename for member in self._zip.infolist() if not member.is_dir()]
        top = Path(self._checkpoint.path)
        return [path.relative_to(top).as_posix() for path in top.glob("assets/**/*") if path.is_file()]

    def open(self, name: str) -> IO[bytes]:
        """A member of a `.keras` archive or folder."""
        return self._zip.open(name) if self._zip else open(self._inside(Path(self._checkpoint.path, name)), "rb")

    def _text(self, name: str) -> str:
        with self.open(name) as member:
            data = member.read(LARGEST_JSON + 1)
        if len(data) > LARGEST_JSON:
            raise ExportError(
                f"The {name} of '{self.label}' is over the limit of {LARGEST_JSON:,} bytes. Log the model with "
                "tb_onnx_names.log_model."
            )
        return data.decode("utf-8-sig")

    def _window(self, path: str) -> FilePart:
        with open(path if path == self._checkpoint.path else self._inside(Path(path)), "rb") as file:
            return FilePart(file, self.label)

    def _member(self, name: str) -> FilePart:
        """Keras stores members uncompressed, so they are read in place, while a thread sums them up."""
        assert self._zip is not None
        member = self._zip.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            with self._zip.open(member) as source, tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                return FilePart(copy, self.label)
        with open(self._checkpoint.path, "rb") as file:
            file.seek(member.header_offset)
            start = member.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size)))
            window = FilePart(file, self.label, start, member.file_size)
        self._checksum = self.enter_context(ThreadPoolExecutor(1)).submit(_check_sum, window, member.CRC)
        return window

    def _inside(self, path: Path) -> str:
        if not self._boundary.holds(str(path)):
            raise self._outside(path.name)
        return str(path)

    def _outside(self, name: str) -> ExportError:
        return ExportError(
            f"'{self.label}' names the file '{name}', which lies outside the folders that may be read. Save the model "
            "again with Keras."
        )


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Turns a failure to read a model or its weights into a refusal."""
    try:
        yield
    except ExportError:
        raise
    except Exception as error:  # json, zipfile, h5py and Keras raise a dozen unrelated types for damaged bytes.
        raise_if_about_versions(error)
        raise_unless_damage(error, label)
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else cause_of(error)
        raise ExportError(
            f"'{label}' cannot be read as a Keras model or its weights ({cause}). Save it again, or choose another "
            "checkpoint with --weights."
        ) from error


def _check_sum(window: FilePart, expected: int) -> None:
    if window.checksum(window.size) != expected:
        raise zipfile.BadZipFile("its weights do not match their checksum")
