"""Spares Keras's own loader work that leaves no mark on the loaded model. None of Keras's code is replaced here."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tb_onnx_names.program import tf_private
from tb_onnx_names.sources.keras.config import Config
from tb_onnx_names.sources.keras.patches import table

_RANDOM_STARTS = [f"{weight}_initializer" for weight in ("kernel", "recurrent", "depthwise", "pointwise", "embeddings")]


def starting_from_zeros(config: Config) -> Config:
    """Spares Keras's own layers the drawing of random weights, which the stored ones replace anyway."""

    def with_zeros(entry: dict[str, Any]) -> dict[str, Any]:
        if _is_keras_layer(entry, config):
            for setting in entry["config"].keys() & _RANDOM_STARTS:
                entry["config"][setting] = "zeros"
        return entry

    return replace(config, text=json.dumps(json.loads(config.text, object_hook=with_zeros)))


def built_when_called(config: Config) -> Config:
    """Keras 2 ignores the stored shapes of its own layers in a model, and builds each as it connects it.

    It would use them here, since the checked configuration registers every class. tf-keras 2.18 then fails on a
    recurrent layer.
    """

    def without_shapes(entry: dict[str, Any]) -> dict[str, Any]:
        layers = entry.get("layers")
        for layer in layers if isinstance(layers, list) else ():
            if isinstance(layer, dict) and _is_keras_layer(layer, config):
                layer.pop("build_config", None)
        return entry

    if config.generation == 3:
        return config
    return replace(config, text=json.dumps(json.loads(config.text, object_hook=without_shapes)))


def _is_keras_layer(entry: dict[str, Any], config: Config) -> bool:
    if "module" in entry:
        return str(entry.get("registered_name")).startswith("keras.layers>")
    # The older format names no module. There, `objects` has every class but Keras's own layers.
    name = entry.get("class_name")
    return isinstance(name, str) and name not in config.objects and isinstance(entry.get("config"), dict)


def sharing_kernels(generation: int) -> AbstractContextManager[None]:
    """Gives all TensorFlow variables that this thread makes one name.

    TensorFlow prepares a kernel for each new name, which takes a third of the time to build a model. Keras 3 has names
    of its own for its weights. Keras 2 goes by TensorFlow's, so it keeps them.
    """

    def create(create_next: Callable[..., tf.Variable], **settings: object) -> tf.Variable:
        with tf.name_scope("weights/"):  # The last slash leaves the scopes that are open.
            return create_next(**settings | {"name": "weight"})

    return tf.variable_creator_scope(create) if generation == 3 else nullcontext()


@contextmanager
def calling_kernels_directly() -> Iterator[None]:
    """TensorFlow otherwise makes a function of each eager op, which costs more than to make or set a variable.

    This holds for every thread, so it is only for a process that runs nothing else.
    """
    if not table.is_tested():
        yield
        return
    make_functions = table.private("tensorflow.python.pywrap_tfe.TFE_ContextSetRunEagerOpAsFunction")
    context = tf_private.context.context()
    context.ensure_initialized()
    make_functions(context._handle, False)
    try:
        yield
    finally:
        make_functions(context._handle, True)


def remember_skipped_attributes() -> None:
    """For each layer that it loads, Keras 3 builds an empty one, to list the attributes that hold no weights.

    It means to keep that list for the thread, but looks for it under another name than it stored it under.
    """
    if table.is_tested():
        skipped = table.private("keras.src.saving.saving_lib.get_attr_skipset")("Layer")
        settings = table.private("keras.src.backend.common.global_state")
        settings.set_global_attribute("saving_attr_skiplist_Layer", skipped)
