"""The user's sample, kept beside the steps of a logged model so that an export can verify and calibrate on it."""

import io
import zipfile
from collections.abc import Iterator

import numpy as np

from tb_onnx_names.checks.sample import read_rows
from tb_onnx_names.program.examples import inputs_of
from tb_onnx_names.program.program import Program
from tb_onnx_names.runs import files, logged_models
from tb_onnx_names.sources.logged import storage


def encode(sample: object, program: Program) -> bytes:
    """An `.npz` file with an array for each input. Its comment is the model's name."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = program.name.encode()
        for name, rows in read_rows(sample, inputs_of(program)).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, rows.astype(str) if rows.dtype == object else rows, allow_pickle=False)
    return buffer.getvalue()


def write(data: bytes, folder: str, model_name: str) -> None:
    """A file that holds the same already keeps its time."""
    for name in _file_names(model_name):
        present = _read(files.join(folder, name))
        if present == data:
            return
        if present is None or _owner(present) == model_name.encode():
            break
    with storage.new_file(folder, name) as path:
        storage.write(path, data)


def _file_names(model_name: str) -> Iterator[str]:
    """`sample.npz`, `sample-critic.npz` and so on, named as the folders of a step are."""
    for name in logged_models.folder_names(0, model_name):
        yield f"sample{name.removeprefix('0')}.npz"


def _read(path: str) -> bytes | None:
    stamp = files.stamp(path, anew=True)
    return files.read(stamp, stamp.size) if stamp else None


def _owner(data: bytes) -> bytes | None:
    """A file that the user put there belongs to no model, so it is never replaced."""
    try:
        return zipfile.ZipFile(io.BytesIO(data)).comment
    except zipfile.BadZipFile:
        return None
