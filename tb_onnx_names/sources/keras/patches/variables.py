"""Variables that have a shape and no value. A stored model is built from them, so its weights stay in their file."""

import functools
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import AnyVariable
from tb_onnx_names.sources.keras.patches import normalization, table
from tb_onnx_names.sources.keras.patches.hooks import Hooks


class HollowVariables:
    """The variables of one model."""

    def __init__(self, generation: int) -> None:
        self._generation = generation
        self._initializers: dict[int, Callable[..., tf.Tensor]] = {}
        """Of each Keras 2 variable that has no value, by its key. A Keras 3 variable keeps its own."""

    @contextmanager
    def active(self) -> Iterator[Hooks]:
        """Variables that are made meanwhile get no value."""
        with Hooks() as hooks:
            hooks.add("keras.src.backend.Variable._initialize_with_initializer", _keep_initializer)
            hooks.add("keras.src.backend.Variable._direct_assign", _assign_first_value)
            hooks.skip("keras.src.backend.Variable._deferred_initialize")
            hooks.hold_setting("uninitialized_variables", [])
            hooks.hold_setting("name_scope_stack", [])
            normalization.read_variables(hooks)
            if self._generation == 2:
                hooks.enter_context(tf.variable_creator_scope(self._create))
            yield hooks

    @contextmanager
    def loading(self, on_assign: Callable[..., object]) -> Iterator[None]:
        """Every assignment meanwhile becomes `on_assign(assign, variable, value)`."""
        with self.active() as hooks:
            hooks.add("keras.Variable.assign", on_assign)
            hooks.add("tensorflow.python.ops.resource_variable_ops.BaseResourceVariable.assign", on_assign)
            yield

    def is_hollow(self, variable: AnyVariable) -> bool:
        return isinstance(variable, keras.Variable) or generations.key_of(variable) in self._initializers

    def initial_value(self, variable: AnyVariable, name: str) -> np.ndarray:
        """What the variable's initializer gives, with a seed that follows from the variable's name."""
        if isinstance(variable, keras.Variable):
            initializer = variable._initializer if variable._value is None else None
        else:
            initializer = self._initializers.get(generations.key_of(variable))
            variable = generations.unwrapped(variable)
        if initializer is None:
            return np.asarray(variable.numpy())
        settings = initializer.get_config() if generations.is_builtin(type(initializer)) else {}
        if settings.get("seed", 0) is None:
            initializer = type(initializer).from_config(settings | {"seed": zlib.crc32(name.encode()) >> 1})
        return np.asarray(initializer(tuple(variable.shape), dtype=variable.dtype))

    def _create(self, create: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        # `add_weight` passes an initializer that is bound to its shape. Any other variable is made as usual.
        if not isinstance(arguments.get("initial_value"), functools.partial):
            return create(**arguments)
        variable = table.private("tensorflow.python.ops.resource_variable_ops.UninitializedVariable")(**arguments)
        self._initializers[generations.key_of(variable)] = arguments["initial_value"].func
        return variable


def _keep_initializer(original: object, variable: keras.Variable, initializer: object) -> None:
    variable._value, variable._initializer = None, initializer


def _assign_first_value(assign: Callable[..., None], variable: keras.Variable, value: tf.Tensor) -> None:
    if variable._value is None:
        variable._initialize(value)
    else:
        assign(variable, value)
