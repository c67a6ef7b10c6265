"""All that we use of TensorFlow and that it does not publish, apart from the patches in `sources/keras/patches/`.

Nothing here changes TensorFlow. A new release may move any of it, and then this is the one file to mend.
"""

import pkgutil
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef

from tb_onnx_names.errors import ExportError


def _find(path: str) -> Any:
    """A module or function of `tensorflow.python`. One that is gone is a matter of versions, not of the model."""
    try:
        return pkgutil.resolve_name(f"tensorflow.python.{path}")
    except (ImportError, AttributeError) as error:
        raise ExportError(
            f"tb-onnx-names does not work with TensorFlow {tf.__version__}: it has no 'tensorflow.python.{path}'. "
            "Upgrade tb-onnx-names, or install an earlier TensorFlow."
        ) from error


context = _find("eager.context")
_execute = _find("eager.execute.execute")
_function_def_to_graph = _find("framework.function_def_to_graph.function_def_to_graph")

eager_mode = _find("eager.context.eager_mode")
"""Runs ops at once, also while a graph is being built. `tf.init_scope` does not where eager execution is off."""

op_definition = _find("framework.op_def_registry.get")
"""The inputs, outputs and attributes of a type of op, or None for a type that is not known."""

handle_data = _find("ops.handle_data_util.get_resource_handle_data")
"""The type and shape of the variable that a handle stands for."""

functional_cond, functional_while = _find("ops.cond_v2.cond_v2"), _find("ops.while_v2.while_loop")
"""One `If` or `While` op under the name given. The public functions add scopes, or build 1.x control flow."""

flatten_with_paths = _find("util.nest.flatten_with_tuple_paths")
"""`tf.nest.flatten` with the keys and positions that lead to each leaf."""


def run_kernel(op_type: str, count: int, inputs: list[tf.Tensor], attrs: tuple[object, ...]) -> Sequence[tf.Tensor]:
    """Runs an op of `count` outputs. `tf.raw_ops` wants arguments by name, and rejects attributes that it infers."""
    return _execute(op_type.encode(), count, inputs, attrs, context.context())


def run_last_function(functions: Sequence[FunctionDef], inputs: list[tf.Tensor]) -> Sequence[tf.Tensor]:
    """It may call the others. TensorFlow knows them all only meanwhile."""
    with ExitStack() as stack:
        for function in functions:
            context.context().add_function_def(function)
            stack.callback(context.remove_function, function.signature.name)
        signature = functions[-1].signature
        return run_kernel(signature.name, len(signature.output_arg), inputs, ())


def array_view(tensor: tf.Tensor) -> np.ndarray:
    """An eager tensor's own memory. `numpy()` makes a copy."""
    return tensor._numpy()


def static_shape(tensor: tf.Tensor) -> tuple[int | None, ...] | None:
    """The public `shape` builds a `TensorShape`, which costs as much as the rest of reading an op."""
    dims, unknown_rank = tensor._shape
    return None if unknown_rank else tuple([None if dim == -1 else dim for dim in dims])


def is_function(graph: tf.Graph, op_type: str) -> bool:
    """Whether ops of this type call a `Defun` of that name."""
    return graph._is_function(op_type)


def function_graph(graph: tf.Graph, name: str) -> tf.Graph:
    """The graph of a function that `graph` calls. The public way is to serialize the whole library."""
    while (function := graph._get_function(name)) is None:
        graph = graph.outer_graph
    if hasattr(function, "graph"):
        return function.graph
    # A Defun, such as those that tf.nn.ctc_loss loops with, keeps only its definition.
    with graph.as_default():
        return _function_def_to_graph(function.definition, include_library_functions=True)


def traces_of(function: tf.types.experimental.PolymorphicFunction) -> list[tf.types.experimental.ConcreteFunction]:
    """Every trace that a `tf.function` has made. Publicly it only prints them."""
    return function._list_all_concrete_functions()


def has_started() -> bool:
    """Whether TensorFlow has run anything in this process, and so has started its pools of threads."""
    current = context.context_safe()
    return current is not None and current._initialized
