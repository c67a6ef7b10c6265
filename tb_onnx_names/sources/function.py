"""A live `tf.function`. Its Python code is traced again, to see its scopes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from typing import Any

import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import Options
from tb_onnx_names.program import tf_private
from tb_onnx_names.program.program import Loaded
from tb_onnx_names.sources import concrete_function
from tb_onnx_names.sources.keras import live
from tb_onnx_names.sources.keras.arguments import Arguments, Given, Parameters, declared, name_for
from tb_onnx_names.sources.keras.at_inference import at_inference
from tb_onnx_names.sources.keras.input_types import trace_typed
from tb_onnx_names.sources.keras.patches.live_state import touched_layers_put_back
from tb_onnx_names.sources.keras.structures import Nest, leaves, specs_in, specs_of, with_leaves, with_specs
from tb_onnx_names.sources.keras.trace import CannotTrace, Traced, trace
from tb_onnx_names.sources.memory import Memory

FUNCTIONS = tf.types.experimental.PolymorphicFunction, tf.types.experimental.ConcreteFunction
KIND = "tf.function"

Function = Any
"""One of `FUNCTIONS`."""


def load(function: Function, options: Options, weights: bool, memory: Memory) -> Loaded:
    return live.loaded(eager_form(function), traced(function, options), KIND, options, weights)


def traced(function: Function, options: Options) -> Traced:
    if options.signature:
        raise ExportError(f"A tf.function has no signature '{options.signature}'. Leave --signature out.")
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return concrete_function.read(function)
    name = getattr(function, "__name__", "function").strip("<>")
    parameters, fixed = Parameters(function.python_function), function.input_signature is not None
    own = _own_arguments(function, parameters, name, options)
    if options.input_signature or specs_in(own) or not _can_be_called_with(function, parameters.arguments(own)):
        own = declared(own, options.input_signature, parameters, name, fixed=fixed)
    with touched_layers_put_back() as touched:
        result = trace_typed(partial(_trace_with_variables, function, name=name), parameters.arguments(own), "float32")
    return replace(result, touched=touched)


def _can_be_called_with(function: Function, arguments: Arguments) -> bool:
    """A function that is content with no tensor has no inputs. One that takes `*args` has not said what it wants."""
    signature = inspect.signature(function.python_function)
    try:
        signature.bind(*arguments.positional, **arguments.keywords)
    except TypeError:
        return False
    return all(each.kind != each.VAR_POSITIONAL for each in signature.parameters.values())


def _trace_with_variables(function: Function, arguments: Arguments, name: str, autograph: bool | None = None) -> Traced:
    """A function may create variables when it is first traced. Only TensorFlow's own tracing can initialize those."""
    try:
        return trace(function, arguments, name, autograph=autograph)
    except CannotTrace:
        if not _trace_in_tensorflow(function, arguments):
            raise
    return trace(function, arguments, name, autograph=autograph)


def _trace_in_tensorflow(function: Function, arguments: Arguments) -> bool:
    """Whether that works. It is done on a copy, so that the user's function keeps no trace."""
    specs = (
        tf.TensorSpec(spec.shape and [dim if isinstance(dim, int) else None for dim in spec.shape], spec.dtype)
        for spec in specs_in(arguments)
    )
    positional, keywords = with_specs(arguments, specs)
    try:
        tf.function(function.python_function).get_concrete_function(*positional, **keywords)
    except Exception:  # This is the user's code, and our own trace has already said what is wrong with it.
        return False
    return True


def eager_form(function: Function) -> Callable[..., Nest]:
    """What the reference calls. It is not the `tf.function` itself, which would keep another trace."""
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return function
    return _Untraced(at_inference(function.python_function), function.input_signature)


@dataclass(frozen=True)
class _Untraced:
    python_function: Callable[..., Nest]
    input_signature: Nest

    def __call__(self, *args: object, **kwargs: object) -> Nest:
        try:
            return self.python_function(*args, **kwargs)
        except Exception:  # Some code runs only in a graph, such as `tf.gradients`.
            return tf.function(self.python_function)(*args, **kwargs)


def _own_arguments(function: Function, parameters: Parameters, name: str, options: Options) -> Given:
    """Its signature, or the arguments that it was traced with."""
    if function.input_signature is not None:
        given = parameters.given(function.input_signature, {})
    else:
        traces = tf_private.traces_of(function)
        if len(traces) > 1 and not options.input_signature:
            raise ExportError(
                f"'{name}' was traced for {len(traces)} kinds of arguments. Say which to export with input_signature."
            )
        given = parameters.given(*traces[0].structured_input_signature) if len(traces) == 1 else {}

    def spec(key: str, leaf: object) -> object:
        if not isinstance(leaf, tf.TypeSpec):
            return leaf
        if not isinstance(leaf, tf.TensorSpec):
            raise ExportError(f"The input '{key}' of '{name}' is sparse or ragged. ONNX takes only dense tensors.")
        is_named_by_user = leaf.name and function.input_signature
        return specs_of(leaf, leaf.name if is_named_by_user else key)

    return {key: with_leaves(value, starmap(spec, leaves(value, name_for(key)))) for key, value in given.items()}
