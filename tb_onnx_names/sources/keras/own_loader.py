"""A stored model as Keras itself loads it: the reference for an export of that file.

Keras is given the checked configuration, in which every name is settled, so it imports nothing. It reads the weights
with its own code, into real variables.
"""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import h5py
import keras
import tensorflow as tf

from tb_onnx_names.isolation import at_end
from tb_onnx_names.program.program import NoReference, Reference
from tb_onnx_names.runs.stored import Checkpoint
from tb_onnx_names.sources.aside import Aside
from tb_onnx_names.sources.keras import eager, generations, own_savings
from tb_onnx_names.sources.keras.binding import Binding
from tb_onnx_names.sources.keras.build import deserialize
from tb_onnx_names.sources.keras.by_layer import freeze_inside
from tb_onnx_names.sources.keras.config import Config
from tb_onnx_names.sources.keras.files import WEIGHTS, KerasFile
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.own_optimizer import Serialized, take_averages
from tb_onnx_names.sources.keras.trace import Traced, cause_of
from tb_onnx_names.sources.tf_checkpoint import Reader


class OwnLoader:
    """Is made before our own load, so that Keras can build the model meanwhile."""

    def __init__(self, config: Config, checkpoint: Checkpoint, roots: tuple[str, ...]) -> None:
        scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        at_end(scratch.cleanup)
        self._generation = config.generation
        self._aside = Aside(_InKeras(config, checkpoint, roots, scratch.name))
        if self._aside.is_forked:
            self._aside.start("build_alone")

    def load(self, binding: Binding, optimizer: Serialized | None) -> None:
        """Keras opens the weights only after our own reading has found nothing in them to refuse.

        With an `optimizer`, the model then gets the moving averages of that.
        """
        self._aside.start("bind_as", binding.froze_inside, binding.entry, optimizer)
        if binding.model.built:
            self._aside.start("load_alone" if self._aside.is_forked else "load")

    def reference(self, traced: Traced, model: Layer) -> Reference:
        """`model` is our build of the same configuration, which has its layers in the same order."""
        ask = partial(self._aside.start, "answer")
        hows = {"call": "an eager call", "predict": "its predict"}
        how = hows.get(traced.method, f"an eager call of the method '{traced.method}'")
        described = f"Keras {self._generation}'s own loader and {how}"
        return eager.EagerReference(traced, generations.all_layers(model), ask).reference(described)


class _InKeras:
    """Its methods run aside, in a process or a thread."""

    def __init__(self, config: Config, checkpoint: Checkpoint, roots: tuple[str, ...], scratch: str) -> None:
        self._checked, self._checkpoint, self._roots, self._scratch = config, checkpoint, roots, scratch
        self._froze_inside, self._entry = False, ""
        self._optimizer: Serialized | None = None
        self._is_loaded = False

    @cached_property
    def _config(self) -> Config:
        return own_savings.built_when_called(self._checked)

    @cached_property
    def _model(self) -> Layer:
        # Tidy tracebacks cost time at every call of a layer. Both settings hold for this thread only.
        keras.config.disable_traceback_filtering()
        tf.debugging.disable_traceback_filtering()
        own_savings.remember_skipped_attributes()
        sharing_kernels = own_savings.sharing_kernels(self._config.generation)
        with self._blaming_keras("build the model"), tf.device("/CPU:0"), sharing_kernels:
            return deserialize(own_savings.starting_from_zeros(self._config))

    def build_alone(self) -> None:
        """For a process of its own, as is `load_alone`."""
        with own_savings.calling_kernels_directly():
            self._model  # noqa: B018

    def load_alone(self) -> None:
        with own_savings.calling_kernels_directly():
            self.load()

    def bind_as(self, froze_inside: bool, entry: str, optimizer: Serialized | None) -> None:
        self._froze_inside, self._entry, self._optimizer = froze_inside, entry, optimizer

    def load(self) -> None:
        if not self._is_loaded:
            with self._blaming_keras("load these weights"), tf.device("/CPU:0"):
                self._load_weights(self._model)
                if self._optimizer:
                    freeze_inside(self._model)
                    take_averages(self._model, self._optimizer, self._checkpoint, self._load_weights_again)
                if self._config.generation == 2:  # Its loader does this itself only for older HDF5 files.
                    for layer in generations.all_layers(self._model):
                        layer.finalize_state()
            self._is_loaded = True

    def answer(self, request: eager.Request) -> eager.Answer:
        if not self._model.built or not all(layer.built for layer in self._model.layers):
            eager.answer(self._model, generations.all_layers(self._model), request)  # This makes its variables.
            # Only its own `call` would say so, and `load_weights` insists on it where `load_model` does not.
            self._model.built = True
            self._is_loaded = False
        self.load()
        return eager.answer(self._model, generations.all_layers(self._model), request)

    def _load_weights(self, model: Layer) -> None:
        path = self._checkpoint.path
        if self._checkpoint.kind == "tf_checkpoint":
            root = tf.train.Checkpoint(**{self._entry: model}) if self._entry else tf.train.Checkpoint(model)
            reader = Reader(path)
            root.read(reader.prefix).expect_partial()
            return
        with KerasFile(self._checkpoint, self._roots) as file:
            if self._checkpoint.kind == "keras":
                # Keras is many times slower at reading HDF5 inside an archive.
                path = os.path.join(self._scratch, WEIGHTS)
                with file.open(WEIGHTS) as source, open(path, "wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 22)
            for each in [path] if self._checkpoint.kind == "keras" else file.hdf5_paths():
                _refuse_links(each)
            if self._checkpoint.kind == "keras" and file.asset_names():
                self._model = self._load_whole(file, path)
                return
        if self._froze_inside:
            freeze_inside(model)
        model.load_weights(self._named_by_kind(path))

    def _load_weights_again(self) -> None:
        """Into the model as it is. An archive's weights were unpacked at the first load."""
        if self._checkpoint.kind == "keras":
            self._model.load_weights(os.path.join(self._scratch, WEIGHTS))
        else:
            self._load_weights(self._model)

    def _named_by_kind(self, path: str) -> str:
        """Keras goes by the end of a file's name, and we by what it holds."""
        is_new_layout = not self._checkpoint.kind.startswith("hdf5")
        if path.endswith((".weights.h5", ".weights.json")) == is_new_layout and path.endswith((".h5", ".json")):
            return path
        return shutil.copyfile(path, os.path.join(self._scratch, WEIGHTS if is_new_layout else "model.h5"))

    def _load_whole(self, file: KerasFile, weights: str) -> Layer:
        """Only `load_model` reads a vocabulary, so Keras gets an archive that has the checked configuration."""
        path = os.path.join(self._scratch, "model.keras")
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("config.json", self._config.text)
            archive.writestr("metadata.json", json.dumps({"keras_version": str(self._config.generation)}))
            archive.write(weights, WEIGHTS)
            for name in file.asset_names():
                with file.open(name) as source, archive.open(name, "w", force_zip64=True) as copy:
                    shutil.copyfileobj(source, copy)
        saving = generations.package(self._config.generation).saving
        return saving.load_model(path, self._config.objects, compile=False, safe_mode=not self._config.trusted)

    @contextmanager
    def _blaming_keras(self, task: str) -> Iterator[None]:
        try:
            yield
        except NoReference:
            raise
        except Exception as error:
            cause = cause_of(error).replace(self._checkpoint.path, self._checkpoint.label).replace(self._scratch, "")
            raise NoReference(f"Keras {self._config.generation} itself cannot {task}: {cause}.") from error


def _refuse_links(path: str) -> None:
    """We refuse a link where we read. Keras opens more of the file than we do."""
    with h5py.File(path) as file:
        if file.id.links.visit(lambda name, link: link.type != h5py.h5l.TYPE_HARD or None, info=True):
            raise NoReference("The file holds a link, which could lead Keras to any file of this machine.")
