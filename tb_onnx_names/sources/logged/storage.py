"""Puts files and steps in place, and removes steps, wherever `tf.io.gfile` can write.

Everything is written under a hidden name first. Readers skip those, so they see a file or a step whole or not at all.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs import files
from tb_onnx_names.runs.logged_models import MODEL_FILE
from tb_onnx_names.sources.logged import file_format


def check_logdir(logdir: object) -> None:
    if not isinstance(logdir, str | os.PathLike):
        raise ExportError(f"'logdir' cannot be {logdir!r}. Give the path of a folder.")


@contextmanager
def new_file(folder: str, name: str) -> Iterator[str]:
    """Yields the path to write to. That file then replaces `name`."""
    fresh = _hidden_in(folder)
    try:
        yield fresh
        tf.io.gfile.rename(fresh, files.join(folder, name), overwrite=True)
    finally:
        if tf.io.gfile.exists(fresh):
            tf.io.gfile.remove(fresh)


@contextmanager
def new_step(folder: str, name: str) -> Iterator[str]:
    """Yields an empty folder to fill, which then replaces `name`. After a failure, that is as it was."""
    target, fresh, old = files.join(folder, name), _hidden_in(folder), _hidden_in(folder)
    try:
        tf.io.gfile.makedirs(fresh)
        yield fresh
        if tf.io.gfile.exists(target):
            _move(target, old)
        _move(fresh, target)
    except BaseException:
        with suppress(tf.errors.OpError):
            _move(old, target)
        raise
    finally:
        discard(fresh)
    discard(old)


def write(path: str, data: bytes) -> None:
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(data)


def discard(folder: str) -> bool:
    """Removes a step. False if it cannot yet, as on Windows while an export is reading the weights, which go first."""
    try:
        with suppress(tf.errors.NotFoundError):
            tf.io.gfile.remove(files.join(folder, file_format.WEIGHTS))
        tf.io.gfile.rmtree(folder)
    except tf.errors.OpError:
        return False
    return True


def _move(source: str, target: str) -> None:
    """Object stores cannot rename a folder. There, a step counts once its `model.json` has arrived."""
    if not files.is_remote(source):
        tf.io.gfile.rename(source, target)
        return
    for name in sorted(tf.io.gfile.listdir(source), key=lambda name: name == MODEL_FILE):
        if tf.io.gfile.exists(files.join(source, name)):  # ram:// also lists the "0" of `10` as a part of `1`.
            tf.io.gfile.makedirs(target)
            tf.io.gfile.rename(files.join(source, name), files.join(target, name), overwrite=True)


def _hidden_in(folder: str) -> str:
    return files.join(folder, f".onnx_names.{uuid.uuid4().hex}")
