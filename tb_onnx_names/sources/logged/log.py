"""Writes a traced model and its weights into an experiment, wherever `tf.io.gfile` can write."""

import operator
import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import Options
from tb_onnx_names.runs import files
from tb_onnx_names.runs.candidates import LOGGED_MODELS
from tb_onnx_names.sources import function
from tb_onnx_names.sources.keras import live
from tb_onnx_names.sources.logged import file_format, graphs_tab

_CHUNK = 16 << 20


def log_model(model: Any, logdir: str | os.PathLike[str], step: Any = None, *, input_signature: Any = None) -> str:
    """Stores a Keras model or a `tf.function`, with its present weights, as `<logdir>/onnx_names/<step>`.

    Args:
        step: By default, one after the highest that `logdir` holds. A step that is there already is replaced.
        input_signature: As for `export`. A function without a signature needs it, and so does a subclassed model
            whose inputs are not all floats.

    Returns the folder that was written. Raises `ExportError`, and then leaves earlier steps as they were.
    """
    log = Log(model, logdir, input_signature)
    return log.write(log.next_step() if step is None else _whole(step))


class Log:
    """One model, traced once, and written as often as its weights change."""

    def __init__(self, model: Any, logdir: Any, input_signature: Any) -> None:
        options = Options.of(input_signature=input_signature)
        is_function = isinstance(model, function.FUNCTIONS)
        self._traced = function.traced(model, options) if is_function else live.traced(model, options)
        self._logdir = files.normal(logdir)
        self._folder = files.join(self._logdir, LOGGED_MODELS)
        program = self._traced.program
        try:
            self._layout = list(file_format.layout(program))
        except ValueError as error:
            raise ExportError(f"'{program.name}' cannot be logged: {error}. Make that a constant.") from error
        self._model = file_format.encode(program, function.KIND if is_function else live.kind_of(model))

    def next_step(self) -> int:
        with self._writing():
            names = tf.io.gfile.listdir(self._folder) if tf.io.gfile.isdir(self._folder) else []
        return max((int(name) + 1 for name in (name.rstrip("/") for name in names) if name.isdecimal()), default=0)

    def write(self, step: int) -> str:
        """Readers skip hidden names, so they see a step whole or not at all."""
        target = files.join(self._folder, str(step))
        fresh, old = (files.join(self._folder, f".{step}.{uuid.uuid4().hex}") for _ in range(2))
        with self._writing():
            try:
                tf.io.gfile.makedirs(fresh)
                self._write_weights(files.join(fresh, file_format.WEIGHTS))
                with tf.io.gfile.GFile(files.join(fresh, file_format.MODEL), "wb") as file:
                    file.write(self._model)
                graphs_tab.write(self._traced.program, self._logdir, zlib.crc32(self._model))
                if tf.io.gfile.exists(target):
                    _move(target, old)
                _move(fresh, target)
            except BaseException:
                with suppress(tf.errors.OpError):
                    _move(old, target)
                raise
            finally:
                remove(fresh)
        remove(old)
        return target

    def _write_weights(self, path: str) -> None:
        checksum = 0
        with tf.io.gfile.GFile(path, "wb") as file:
            for op, *_ in self._layout:
                data = np.ravel(live.value_of(self._traced.variables[op])).view(np.uint8)
                checksum = zlib.crc32(data.data, checksum)
                for start in range(0, len(data), _CHUNK):
                    file.write(data[start : start + _CHUNK].tobytes())
            file.write(checksum.to_bytes(file_format.CHECKSUM_BYTES, "little"))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise ExportError(
                f"'{self._traced.program.name}' cannot be logged to '{self._logdir}': {error.message}. Check that the "
                "folder may be written to, and that its disk has room."
            ) from error


def remove(folder: str) -> None:
    with suppress(tf.errors.OpError):
        tf.io.gfile.rmtree(folder)


def _move(source: str, target: str) -> None:
    """Object stores cannot rename a folder. There, a step counts once its `model.json` has arrived."""
    if not files.is_remote(source):
        tf.io.gfile.rename(source, target)
        return
    for name in file_format.WEIGHTS, file_format.MODEL:
        if tf.io.gfile.exists(files.join(source, name)):
            tf.io.gfile.makedirs(target)
            tf.io.gfile.rename(files.join(source, name), files.join(target, name), overwrite=True)


def _whole(step: Any) -> int:
    with suppress(TypeError):
        if (number := operator.index(step.numpy() if hasattr(step, "numpy") else step)) >= 0:
            return number
    raise ExportError(f"The step cannot be {step!r}. Give a whole number, 0 or higher.")
