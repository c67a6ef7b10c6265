"""Watches Python code build a graph, and records the scope in which each op was made.

The names of ops cannot tell: the second call of `tower` is named `tower_1`, and TensorFlow opens scopes of its own.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches import corrections, shortcuts
from tb_onnx_names.sources.keras.patches.fresh_state import start_fresh
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original, overridden
from tb_onnx_names.sources.keras.patches.stamps import Stamps
from tb_onnx_names.sources.keras.patches.table import private

_FORBIDDEN = re.compile(r"^[^A-Za-z0-9.]|[^A-Za-z0-9_.\\/>-]")


class Frame(NamedTuple):
    """Where the traced code is."""

    scope: str = ""
    layer: Any = None
    """The innermost layer that is being called."""
    path: str = ""
    """That layer's own scope."""
    arguments: dict[str, Any] = {}
    """The keywords that it was called with."""
    is_training_graph: bool = False
    """Whether a whole model around it was called with `training=True`, and not just by the model's own code."""


class Tracer(keras.StatelessScope):
    """As Keras 3's stateless scope, it gives each variable a placeholder, and keeps assignments from the model."""

    def __init__(self, *, hide_model: bool = True, autograph: bool = False, within: Layer | None = None) -> None:
        """`within` is the layer whose method is traced. Scopes are then those that its `call` would give."""
        super().__init__()
        self.graph = private("tensorflow.__internal__.FuncGraph")("traced")
        self.frame = Frame()
        self.frames: dict[tf.Operation, Frame] = {}
        self.layers: dict[str, Any] = {}
        """Each layer that was called, by its scope."""
        self.calls: list[tuple[str, list[tf.Tensor]]] = []
        """The scope of each call of a layer, and the tensors that it returned."""
        self.outermost: list[Any] = []
        """The models that were called outside any scope. With `hide_model`, they open none."""
        self.reads: dict[int, tuple[keras.Variable, tf.Tensor]] = {}
        """Each Keras 3 variable that was read, with its placeholder, by its id."""
        self.written: set[int] = set()
        """The ids of the Keras 3 variables that were assigned."""
        self.trains: set[tf.Operation] = set()
        """The last op of each batch norm that was called in training mode."""
        self.seeds: list[keras.Variable] = []
        """The state of each seed generator that was drawn from."""
        self.losses: list[tf.Tensor] = []
        self.failed_in: str | None = None
        """The innermost layer that raised an error."""
        self.stamps = Stamps(self.graph, self.get_current_value)
        self._hide_model = hide_model
        self._autograph = autograph
        self._may_train = False
        self._paths: dict[tuple[str, int], str] = {}
        """A layer's scope, by the scope that it was called in and its id."""
        self._names = Names()
        self._opened: dict[str, str] = {}
        """Our scope for each of TensorFlow's name scopes that the user's code opened."""
        self._is_scope_asked_for = False
        self._within = within
        if within is not None:
            self.outermost.append(within)
            self.layers[""] = within
            self._paths["", id(within)] = ""

    def watch(self, hooks: Hooks) -> None:
        hooks.add("tensorflow.Graph._create_op_internal", self._create_op)
        hooks.add("tensorflow.__internal__.FuncGraph.capture", _capture)
        hooks.add("tensorflow.Graph.name_scope", self._name_scope)
        hooks.add("tensorflow.name_scope.__enter__", self._enter_asked_scope)
        hooks.add("tensorflow.compat.v1.name_scope.__enter__", self._enter_asked_scope)
        hooks.add("tensorflow.python.eager.polymorphic_function.polymorphic_function.Function.__call__", self._inline)
        hooks.add("keras.src.layers.preprocessing.data_layer.DataLayer.__call__", self._call_layer)
        hooks.add("keras.src.layers.preprocessing.tf_data_layer.TFDataLayer.__call__", self._call_layer)
        hooks.add("*.layers.Layer.__call__", self._call_layer)
        hooks.add("*.layers.BatchNormalization.call", self._batch_norm)
        hooks.add("keras.random.SeedGenerator.next", self._next_seed)
        hooks.add("*.layers.Layer.add_loss", self._add_loss)
        hooks.add("tf_keras.layers.Layer.add_metric", self._add_loss)
        hooks.skip("*.layers.Layer._clear_losses")
        hooks.skip("tf_keras.layers.Layer._set_save_spec")
        shortcuts.while_tracing(hooks)
        corrections.while_tracing(hooks)
        start_fresh(hooks)
        hooks.hold_setting("name_scope_stack", [])
        hooks.hold_setting("current_call_ctx", None)
        hooks.enter_context(self)
        hooks.enter_context(self.graph.as_default())

    def run(self, function: Callable[..., Any], positional: Sequence[object], keywords: Mapping[str, object]) -> Any:
        self.frame = Frame(is_training_graph=_is_told_to_train(function, positional, keywords))
        if self._autograph:
            return self._converted(function)(*positional, **keywords)
        return tf.autograph.experimental.do_not_convert(function)(*positional, **keywords)

    def placeholder(self, name: str, dtype: Any, shape: Any) -> tf.Tensor:
        """Made in the main graph, even while a loop's body is being traced."""
        attrs = {
            "dtype": AttrValue(type=tf.as_dtype(dtype).as_datatype_enum),
            "shape": AttrValue(shape=tf.TensorShape(shape).as_proto()),
        }
        inside, self.graph._name_stack = self.graph._name_stack, ""
        name = self.graph.unique_name(_legal(name).rstrip("/"))
        self.graph._name_stack = inside
        return self.graph._create_op_internal("Placeholder", [], name=name + "/", attrs=attrs).outputs[0]

    def get_current_value(self, variable: keras.Variable) -> tf.Tensor:
        key = id(variable)
        if key in self.state_mapping:
            return self.state_mapping[key]
        if key not in self.reads:
            name = join(self.frame.path, variable.name)
            self.reads[key] = variable, self.placeholder(name, variable.dtype, variable._shape)
        return self.reads[key][1]

    def add_update(self, update: tuple[keras.Variable, tf.Tensor]) -> None:
        self.written.add(id(update[0]))
        # What a branch or a loop's body computes cannot be read after it.
        if tf.compat.v1.get_default_graph() is self.graph:
            super().add_update(update)

    def _converted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(function, tf.types.experimental.PolymorphicFunction) or not self._autograph:
            return function
        contexts = private("tensorflow.python.autograph.core.ag_ctx")
        convert = private("tensorflow.__internal__.autograph.tf_convert")
        return convert(function, contexts.ControlStatusCtx(contexts.Status.ENABLED))

    def _create_op(self, original: Callable[..., tf.Operation], *args: Any, **kwargs: Any) -> tf.Operation:
        op = original(*args, **kwargs)
        self.frames[op] = self.frame
        self.stamps.made.append(op)
        return op

    def _inline(
        self, original: object, function: tf.types.experimental.PolymorphicFunction, /, *args: Any, **kwargs: Any
    ) -> Any:
        """A `tf.function` is traced in line: its cached traces have no scopes, and ours must not join them."""
        return self._converted(function.python_function)(*args, **kwargs)

    def _call_layer(self, original: Callable[..., Any], layer: Layer, /, *args: Any, **kwargs: Any) -> Any:
        outer = self.frame
        # Keras 2 wraps plain operations, such as `x + y`, in layers that the user never made.
        if layer is outer.layer or type(layer).__module__ == "tf_keras.src.layers.core.tf_op_layer":
            return original(layer, *args, **kwargs)
        # Augmentation layers take a missing `training` for True.
        if outer.layer is None and not _is_given_training(layer, args, kwargs):
            kwargs["training"] = False
        path = self._path_of(layer, outer)
        trains_whole = self._is_whole_model(layer, outer) and _is_told_to_train(layer.call, args, kwargs)
        self.frame = Frame(path, layer, path, kwargs, outer.is_training_graph or trains_whole)
        # Keras hands `training` on to the layers inside and, in Keras 3, to all later ones. No twin would show that.
        self._may_train |= _may_train(layer.call, args, kwargs)
        try:
            result = self._result_of(original, layer, args, kwargs)
        except Exception:
            self.failed_in = self.failed_in or path
            raise
        finally:
            self.frame = outer
        results = [result] if isinstance(result, tf.Tensor) else tf.nest.flatten(result)
        self.calls.append((path, list(filter(tf.is_symbolic_tensor, results))))
        return result

    def _result_of(self, call: Original, layer: Layer, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._autograph and not generations.is_builtin(type(layer).call):
            with overridden(layer, call=self._converted(layer.call)):
                return call(layer, *args, **kwargs)
        if self._may_train:
            return call(layer, *args, **kwargs)
        return self.stamps.call(call, layer, _legal(layer.name), args, kwargs)

    def _is_whole_model(self, layer: Layer, outer: Frame) -> bool:
        """Whether it is a model that no other layer calls."""
        return outer.layer is None and self._within is None and generations.is_model(layer)

    def _next_seed(self, original: Original, generator: keras.random.SeedGenerator, ordered: bool = True) -> tf.Tensor:
        """A seed that is itself random needs no state. With the op that reads it, it becomes one plain draw."""
        self.seeds.append(generator.state)
        return tf.cast(tf.random.uniform([2], 0, tf.int32.max, tf.int32), generator.state.dtype)

    def _add_loss(self, original: Original, layer: Layer, *args: Any, **kwargs: Any) -> None:
        self.losses += filter(tf.is_symbolic_tensor, tf.nest.flatten([args, kwargs]))

    def _batch_norm(
        self, call: Callable[..., Any], layer: Layer, inputs: tf.Tensor, training: Any = None, **rest: Any
    ) -> Any:
        """In training mode it is traced as at inference, and marked. The mark is refused unless a cut leaves it out."""
        if training is not True or not layer.trainable:
            return call(layer, inputs, training=training, **rest)
        result = tf.identity(call(layer, inputs, training=False, **rest))
        self.trains.add(result.op)
        return result

    def _path_of(self, layer: Layer, outer: Frame) -> str:
        key = outer.scope, id(layer)
        if key not in self._paths:
            is_outermost = not outer.scope and self._is_whole_model(layer, outer)
            if is_outermost:
                self.outermost.append(layer)
            hidden = is_outermost and self._hide_model
            self._paths[key] = "" if hidden else self._names.take(join(outer.scope, layer.name))
            self.layers[self._paths[key]] = layer
        return self._paths[key]

    def _enter_asked_scope(self, enter: Callable[..., str], scope: object) -> str:
        """Users and Keras open a scope through `tf.name_scope`. TensorFlow's own ops have another way."""
        self._is_scope_asked_for = True
        try:
            return enter(scope)
        finally:
            self._is_scope_asked_for = False

    def _name_scope(self, original: Original, graph: tf.Graph, name: str | None) -> AbstractContextManager[str]:
        if self._is_scope_asked_for and not _is_opened_by_keras(self.frame.layer, name or ""):
            return self._user_scope(original(graph, name and _legal(name)), name or "")
        frame = self.frame
        if name and not frame.path and not graph._name_stack and self._is_hidden(frame.layer, name):
            name = None  # The names of ops do not begin with that of the model.
        return original(graph, name and _legal(name))

    def _is_hidden(self, layer: Layer, name: str) -> bool:
        return layer in self.outermost and name.removesuffix("/") == layer.name

    @contextmanager
    def _user_scope(self, opened: AbstractContextManager[str], name: str) -> Iterator[str]:
        outer = self.frame
        if name and not name.endswith("/"):
            scope = join(outer.scope, name)
        else:  # TensorFlow takes such a name as a whole path: a scope to enter again, or that of a tf.Module.
            scope = self._opened.get(name) or join(outer.path, name.rstrip("/"))
        with opened as full_name:
            self._opened[full_name] = scope
            self.frame = outer._replace(scope=scope)
            try:
                yield full_name
            finally:
                self.frame = outer


def _capture(capture: Original, graph: tf.Graph, tensor: tf.Tensor, name: str | None = None, **rest: Any) -> tf.Tensor:
    """TensorFlow names a value from outside by a counter of the whole process, so two traces would differ."""
    if name is None and not tf.is_symbolic_tensor(tensor):
        name = "captured"
    return capture(graph, tensor, name, **rest)


def _is_told_to_train(code: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    """Whether its parameter `training` is given True, by keyword or by position."""
    if not any(each is True for each in args):
        return kwargs.get("training") is True
    by_position = dict(zip(inspect.signature(getattr(code, "python_function", code)).parameters, args, strict=False))
    return kwargs.get("training", by_position.get("training")) is True


def _is_given_training(layer: Layer, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    return kwargs.get("training") is not None or generations.takes_training_by_position(layer, len(args))


def _may_train(code: Callable[..., Any], args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    training = kwargs.get("training")
    return not (training is None or training is False) or _is_told_to_train(code, args, kwargs)


@lru_cache(maxsize=1 << 12)
def _legal(name: str) -> str:
    """For the names of ops, which hold fewer characters than those of layers."""
    return _FORBIDDEN.sub(lambda found: "x" if found.start() == 0 else "_", name)


def _is_opened_by_keras(layer: Layer, name: str) -> bool:
    """Keras opens a scope under the name of the layer that it calls. Keras 2's own layers open more inside that."""
    if layer is None:
        return False
    if f"/{name.rstrip('/')}".endswith(f"/{layer.name}"):
        return True
    is_keras_code = generations.is_builtin(type(layer).call) and not generations.is_a(layer, "Lambda")
    return is_keras_code and generations.generation_of(layer) == 2
