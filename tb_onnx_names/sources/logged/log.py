"""Writes a traced model and its weights into an experiment, wherever `tf.io.gfile` can write."""

import operator
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.isolation import isolated
from tb_onnx_names.options import Options
from tb_onnx_names.runs import digests, files, keras_json, logged_models
from tb_onnx_names.sources import function
from tb_onnx_names.sources.keras import live
from tb_onnx_names.sources.keras.methods import Methods
from tb_onnx_names.sources.keras.patches.live_state import value_of
from tb_onnx_names.sources.logged import file_format, graphs_tab, recorded_call, sample_file, storage
from tb_onnx_names.wording import reword

_CHUNK = 16 << 20
_WORDS = {
    "input_signature (--shape)": "input_signature",
    "input_signature, or with --shape": "input_signature",
    "input_signature, or as in --shape": "input_signature, as in",
    "such as --shape": "such as",
    "or --shape": "or",
    "--shape": "input_signature",
    "--signature": "the argument signature",
    "--rename": "the option rename of an export",
}
"""What messages say of flags, and what to say instead to whoever logs a model."""


def log_model(
    model: Any,
    logdir: str | os.PathLike[str],
    step: Any = None,
    *,
    signature: str | None = None,
    input_signature: Any = None,
    sample: object = None,
) -> str:
    """Stores a Keras model or a `tf.function`, with its present weights, as `<logdir>/onnx_names/<step>`.

    Args:
        step: By default, one after the highest that `logdir` holds. A model of the same name at that step is
            replaced. One of another name stays, and this one becomes `<step>-<name>`.
        signature: A sub-model or a method to log in place of the whole. It is logged under that name.
        input_signature: As for `export`. A function without a signature needs it, and so does a subclassed model
            whose inputs are not all floats.
        sample: Real inputs to leave in the run as `onnx_names/sample.npz`, for an export's option `sample`.

    Returns the folder that was written. Raises `ExportError`, and then leaves earlier steps as they were.
    """
    with isolated(), in_words_of_the_api():
        log = Log(model, logdir, Options.of(signature=signature, input_signature=input_signature))
        step = log.next_step() if step is None else _whole(step)
        if sample is not None:
            log.write_sample(sample)
        return log.write(step)


@contextmanager
def in_words_of_the_api() -> Iterator[None]:
    """Whoever logs a model has an argument to give, and no flag."""
    try:
        yield
    except ExportError as error:
        error.args = (reword(str(error), _WORDS),)
        raise


class Log:
    """One model as it is now, ready to be written."""

    def __init__(self, model: Any, logdir: str | os.PathLike[str], options: Options) -> None:
        storage.check_logdir(logdir)
        self._logdir = files.normal(logdir)
        self._folder = files.join(self._logdir, logged_models.LOGGED_MODELS)
        if isinstance(model, function.FUNCTIONS):
            self._methods: Methods = {"call": function.traced(model, options)}
            code, kind, digest = function.eager_form(model), function.KIND, None
        else:
            part = live.parts_of(model).chosen(options.signature)
            is_whole = not part.path and not part.is_own_method
            self._methods = _as_logged(live.methods_of(part, options), None if is_whole else options.signature)
            code, kind, digest = part.layer, live.kind_of(model), _keras_digest(model) if is_whole else None
        self._model = _logged(kind, self._methods)
        self.name = self._model.call.name
        try:
            self._layout = list(file_format.layout(self._model))
        except ValueError as error:
            raise ExportError(f"'{self.name}' cannot be logged: {error}. Make that a constant.") from error
        self._files = {
            recorded_call.FILE: recorded_call.encode(code, self._methods),
            logged_models.MODEL_FILE: file_format.encode(self._model),
        }
        if digest:
            self._files[logged_models.DIGEST_FILE] = digest.encode()

    def next_step(self) -> int:
        return max(self._steps().values(), default=-1) + 1

    def write(self, step: int) -> str:
        """Returns the folder of that step."""
        name = self._folder_name(step)
        with self._writing(), storage.new_step(self._folder, name) as fresh:
            self._write_weights(files.join(fresh, file_format.WEIGHTS))
            for file_name, data in self._files.items():
                storage.write(files.join(fresh, file_name), data)
            graphs_tab.write(self._model.call, self._logdir)
        return files.join(self._folder, name)

    def write_sample(self, sample: object) -> None:
        data = sample_file.encode(sample, self._model.call)
        with self._writing():
            tf.io.gfile.makedirs(self._folder)
            sample_file.write(data, self._folder, self.name)

    def _steps(self) -> dict[str, int]:
        """The folders that all models have here, each with its step."""
        steps = {name: logged_models.step_of(name) for name in files.listing(self._folder).folders}
        return {name: step for name, step in steps.items() if step is not None}

    def _folder_name(self, step: int) -> str:
        """The folder that this model has at a step, or else the first that no other model has."""
        owners = {name: self._owner_of(name) for name, its_step in self._steps().items() if its_step == step}
        own = [name for name, owner in owners.items() if owner == self.name]
        free = (name for name in logged_models.folder_names(step, self.name) if not owners.get(name))
        return own[0] if own else next(free)

    def _owner_of(self, folder_name: str) -> str | None:
        """The name of the model in a folder. None if it is damaged, and may be replaced."""
        model_file = files.stamp(files.join(self._folder, folder_name, logged_models.MODEL_FILE))
        with suppress(OSError, ValueError, RecursionError):
            return logged_models.summary(model_file).name if model_file else None
        return None

    def _write_weights(self, path: str) -> None:
        checksum = 0
        with tf.io.gfile.GFile(path, "wb") as file:
            for slot in self._layout:
                traced = self._methods[slot.method]
                assert traced is not None
                data = np.ravel(value_of(traced.variables[slot.op])).view(np.uint8)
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
                f"'{self.name}' cannot be logged to '{self._logdir}': {error.message}. Check that the "
                "folder may be written to, and that its disk has room."
            ) from error


def _as_logged(methods: Methods, name: str | None) -> Methods:
    """A single method is logged as `call`, whichever it is. `name` replaces the model's own."""
    if len(methods) == 1:
        methods = {"call": next(iter(methods.values()))}
    if name is None:
        return methods
    return {key: each and replace(each, program=replace(each.program, name=name)) for key, each in methods.items()}


def _logged(kind: str, methods: Methods) -> file_format.LoggedModel:
    """A variable that both `call` and `predict` read is stored once."""
    call, predict = methods["call"], methods.get("predict")
    shared = {}
    if call and predict:
        in_call = {id(variable): op for op, variable in call.variables.items()}
        shared = {op: in_call[id(variable)] for op, variable in predict.variables.items() if id(variable) in in_call}
    programs = {method: traced.program if traced else None for method, traced in methods.items()}
    return file_format.LoggedModel(kind, programs, shared)


def _keras_digest(model: Any) -> str | None:
    """Lets a later look at the run tell this model from one that Keras's `TensorBoard` callback logs."""
    try:
        text = model.to_json()
        return digests.of_keras(text) if keras_json.architecture(keras_json.parse(text)) else None
    except Exception:  # A user's `get_config` may fail in any way. Keras then logs no JSON either.
        return None


def _whole(step: Any) -> int:
    with suppress(TypeError):
        if (number := operator.index(step.numpy() if hasattr(step, "numpy") else step)) >= 0:
            return number
    raise ExportError(f"The step cannot be {step!r}. Give a whole number, 0 or higher.")
