"""Builds a model from its configuration, with variables that have a shape and no value."""

import functools
import json
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.legacy.saving import json_utils, saving_options, saving_utils
from keras.src.saving import serialization_lib
from tensorflow.python.ops.resource_variable_ops import UninitializedVariable

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.config import Config
from tb_onnx_names.sources.keras.patches import normalization, shortcuts, twins
from tb_onnx_names.sources.keras.patches.hooks import Hooks


class Built:
    def __init__(self, config: Config, trackable: bool) -> None:
        """`trackable` is needed to read a TensorFlow checkpoint, and rules out the shortcuts."""
        self.hollow: dict[int, Callable[..., Any]] = {}
        """The initializer of each Keras 2 variable that has no value. A Keras 3 variable keeps its own."""
        self.keras: Any = generations.package(config.generation)
        with self.without_values() as hooks, self.keras.saving.custom_object_scope(config.objects):
            generations.restart_names(hooks)
            # Keras walks a model's graph by recursion, one call to a layer.
            hooks.callback(sys.setrecursionlimit, sys.getrecursionlimit())
            sys.setrecursionlimit(sys.getrecursionlimit() + config.text.count('"inbound_nodes"'))
            if not trackable:
                shortcuts.while_building(hooks)
                twins.copy_equal_layers(hooks)
            self.model = _keras3(config) if config.generation == 3 else _keras2(config)
        if not generations.is_model(self.model):
            raise TypeError(f"it describes a {type(self.model).__name__}, and no model")

    @contextmanager
    def without_values(self) -> Iterator[Hooks]:
        with Hooks() as hooks:
            hooks.enter_context(warnings.catch_warnings(action="ignore"))
            hooks.add(keras.src.backend.Variable, "_initialize_with_initializer", _keep_initializer)
            hooks.add(keras.src.backend.Variable, "_direct_assign", _assign)
            hooks.skip(keras.src.backend.Variable, "_deferred_initialize")
            generations.hold_global(hooks, "uninitialized_variables", [])
            generations.hold_global(hooks, "name_scope_stack", [])
            normalization.read_variables(hooks)
            if self.keras is not keras:
                hooks.enter_context(tf.variable_creator_scope(self._create))
            yield hooks

    def initial_value(self, variable: Any, name: str) -> np.ndarray:
        """What the variable's initializer gives, with a seed that follows from the variable's name."""
        if isinstance(variable, keras.Variable):
            initializer = variable._initializer if variable._value is None else None
        else:
            initializer = self.hollow.get(generations.key_of(variable))
            variable = generations.unwrapped(variable)
        if initializer is None:
            return np.asarray(variable.numpy())
        settings = initializer.get_config() if generations.is_builtin(type(initializer)) else {}
        if settings.get("seed", 0) is None:
            initializer = type(initializer).from_config(settings | {"seed": zlib.crc32(name.encode()) >> 1})
        return np.asarray(initializer(tuple(variable.shape), dtype=variable.dtype))

    def _create(self, create: Callable[..., Any], **arguments: Any) -> Any:
        # add_weight binds an initializer to its shape in this way.
        if not isinstance(arguments.get("initial_value"), functools.partial):
            return create(**arguments)
        variable = UninitializedVariable(**arguments)
        self.hollow[generations.key_of(variable)] = arguments["initial_value"].func
        return variable


def _keep_initializer(original: Any, variable: keras.Variable, initializer: Any) -> None:
    variable._value, variable._initializer = None, initializer


def _assign(original: Any, variable: keras.Variable, value: Any) -> None:
    """A layer may set a variable as it is built."""
    (variable._initialize if variable._value is None else functools.partial(original, variable))(value)


def _keras3(config: Config) -> Any:
    tree = json.loads(config.text)
    with serialization_lib.ObjectSharingScope(), serialization_lib.SafeModeScope(not config.trusted):
        if "module" in tree:
            return serialization_lib.deserialize_keras_object(tree, config.objects)
        with saving_options.keras_option_scope(use_legacy_config=True):
            return saving_utils.model_from_config(json_utils.decode(config.text), config.objects)


def _keras2(config: Config) -> Any:
    from tf_keras.src import layers
    from tf_keras.src.saving import serialization_lib
    from tf_keras.src.saving.legacy import serialization
    from tf_keras.src.saving.legacy.saved_model import json_utils

    with serialization_lib.ObjectSharingScope(), serialization_lib.SafeModeScope(not config.trusted):
        if "module" in (tree := json.loads(config.text)):
            return serialization_lib.deserialize_keras_object(tree, config.objects)
        with serialization.SharedObjectLoadingScope():
            return layers.deserialize(json_utils.decode(config.text), config.objects)
