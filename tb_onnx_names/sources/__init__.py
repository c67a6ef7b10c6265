"""One file for each kind of model, each giving a Program. `load` picks the one, and applies the user's interface."""

from importlib import import_module
from typing import Any

import tensorflow as tf

from tb_onnx_names.options import Options
from tb_onnx_names.program.model import Loaded
from tb_onnx_names.runs.model import Stored


def load(model: Any, options: Options, weights: bool = True) -> Loaded:
    """Loads a `Stored`, a live Keras model or a `tf.function`. Without `weights`, it reads no values."""
    source = import_module(f"{__name__}.{_source_of(model)}")
    return source.load(model, options, weights)


def _source_of(model: Any) -> str:
    if not isinstance(model, Stored):
        functions = tf.types.experimental.PolymorphicFunction, tf.types.experimental.ConcreteFunction
        return "function" if isinstance(model, functions) else "keras"
    kind = model.checkpoint and model.checkpoint.kind
    if kind in ("logged_model", "saved_model"):
        return kind
    if kind in (None, "tf_checkpoint") and model.graph and model.graph.kind != "keras_json":
        return "logged_graph"
    return "keras"
