"""Traces a recurrent layer as one op, never through cuDNN, and with a stateful layer's state as inputs and outputs.

`KerasLSTM`, `KerasGRU` and `KerasSimpleRNN` take (sequences, [mask], [*states], *weights), where the weights are the
kernel, the recurrent kernel and any bias of each direction. They give (*outputs, *states): one output, or two where
the directions are not merged. Their attributes are the layer's arguments, with `masked` and `has_state`.
"""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.composites import Composites
from tb_onnx_names.sources.keras.patches.definitions import Composite
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original, overridden
from tb_onnx_names.sources.keras.patches.tracer import Tracer

_OPS = {"LSTMCell": "KerasLSTM", "GRUCell": "KerasGRU", "SimpleRNNCell": "KerasSimpleRNN"}
_ON_CPU = {"use_cudnn": False, "_could_use_gpu_kernel": False}
_STATELESS = {"stateful": False, "_stateful": False, "return_state": True}
_FLAGS = ("go_backwards", "return_sequences", "zero_output_for_mask")


class State(NamedTuple):
    """Of one stateful layer."""

    layer: Layer
    path: str
    first: list[tf.Tensor]
    last: list[tf.Tensor]


class Recurrent:
    def __init__(self, tracer: Tracer, composites: Composites) -> None:
        self._tracer = tracer
        self._composites = composites
        self.states: dict[int, State] = {}

    def watch(self, hooks: Hooks) -> None:
        _hook_calls(hooks, self._one_way)
        hooks.add("*.layers.Bidirectional.call", partial(_by_keyword, self._both_ways))

    def _one_way(self, call: Original, layer: Layer, sequences: Any, **kwargs: Any) -> Any:
        keeps_state, returns_state = layer.stateful, layer.return_state
        if keeps_state and kwargs.get("initial_state") is None and not isinstance(sequences, list):
            state = self._state_of(layer, sequences).last
            kwargs["initial_state"] = list(tf.nest.pack_sequence_as(layer.states, state))
        attrs = _describe(layer)
        with overridden(layer, **_STATELESS, **_ON_CPU):
            output, *states = self._as_one_op(call, layer, [layer], attrs, sequences, kwargs)
        if keeps_state and id(layer) in self.states:
            self.states[id(layer)].last[:] = tf.nest.flatten(states)
        return _sequence_of(layer, [output, *states]) if returns_state else output

    def _both_ways(self, call: Original, layer: Layer, sequences: Any, **kwargs: Any) -> Any:
        halves = [layer.forward_layer, layer.backward_layer]
        forward, backward = map(_describe, halves)
        if not forward or layer.stateful or forward["go_backwards"]:
            return call(layer, sequences, **kwargs)
        if backward != forward | {"go_backwards": True}:  # The node has one set of attributes for both directions.
            return call(layer, sequences, **kwargs)
        attrs = forward | {"merge_mode": layer.merge_mode or "none"}
        results = self._as_one_op(call, layer, halves, attrs, sequences, kwargs)
        if not layer.return_state:
            results = results[: 1 if layer.merge_mode else 2]
        return results[0] if len(results) == 1 else _sequence_of(layer, results)

    def _as_one_op(
        self, call: Original, layer: Layer, directions: list[Layer], attrs: Any, sequences: Any, kwargs: dict[str, Any]
    ) -> list[Any]:
        """The outputs, then the states. A call that no node can stand for is traced op by op."""

        def run(sequences: Any, **kwargs: Any) -> list[Any]:
            with ExitStack() as stack:
                for each in {layer, *directions}:
                    stack.enter_context(overridden(each, **_STATELESS, **_ON_CPU))
                return list(call(layer, sequences, **kwargs))

        x, states = _input_and_states(layer, sequences, kwargs.get("initial_state"))
        mask = tf.nest.flatten(kwargs.get("mask"))[0]
        if (
            not attrs
            or kwargs.get("training")
            or kwargs.get("constants")
            or not all(isinstance(t, tf.Tensor) and t.dtype == layer.compute_dtype for t in (x, *states))
            or x.shape.rank != 3
            or (mask is not None and mask.shape.rank != 2)
        ):
            return run(sequences, **kwargs)
        masks = [] if mask is None else [tf.cast(mask, tf.bool)]

        def compute(x: tf.Tensor, *masks_and_states: tf.Tensor) -> list[tf.Tensor]:
            mask, states = None, list(masks_and_states)
            if masks:
                # Keras would take a mask that is too long, and the node would not.
                mask = tf.ensure_shape(tf.reshape(states.pop(0), tf.shape(x)[:2]), x.shape[:2])
            return run(x, mask=mask, initial_state=states or None, training=False)

        cells = [each.cell for each in directions]
        weights = [w for cell in cells for w in (cell.kernel, cell.recurrent_kernel, cell.bias) if w is not None]
        op_type = attrs.pop("type")
        attrs |= {"masked": bool(masks), "has_state": bool(states)}
        shapes = _result_shapes(op_type, attrs, x.shape, len(cells))
        return self._composites.add(Composite(op_type, attrs, compute, [x, *masks, *states], weights), x.dtype, shapes)

    def _state_of(self, layer: Layer, sequences: tf.Tensor) -> State:
        if id(layer) not in self.states:
            batch = sequences.shape[1 if getattr(layer, "time_major", False) else 0]
            first = [
                self._tracer.placeholder("state", layer.compute_dtype, [batch, *variable.shape[1:]])
                for variable in tf.nest.flatten(layer.states)
            ]
            self.states[id(layer)] = State(layer, self._tracer.frame.path, first, list(first))
        return self.states[id(layer)]


def without_cudnn(hooks: Hooks) -> None:
    def on_cpu(call: Original, layer: Layer, sequences: Any, **kwargs: Any) -> Any:
        with overridden(layer, **_ON_CPU):
            return call(layer, sequences, **kwargs)

    _hook_calls(hooks, on_cpu)


def _hook_calls(hooks: Hooks, hook: Callable[..., Any]) -> None:
    hook = partial(_by_keyword, hook)
    hooks.add("*.layers.RNN.call", hook)
    hooks.add("tf_keras.layers.LSTM.call", hook)
    hooks.add("tf_keras.layers.GRU.call", hook)
    hooks.add("tf_keras.src.layers.rnn.base_conv_rnn.ConvRNN.call", hook)


def _by_keyword(hook: Callable[..., Any], call: Original, *args: Any, **kwargs: Any) -> Any:
    """The generations order these arguments differently."""
    (_, layer), (_, sequences), *rest = inspect.signature(call).bind(*args, **kwargs).arguments.items()
    return hook(call, layer, sequences, **dict(rest))


def _describe(layer: Layer) -> dict[str, Any] | None:
    """The attributes of the layer's op, or None where it computes with code of the user's."""
    cell: Any = getattr(layer, "cell", None)
    if type(cell).__name__ not in _OPS or getattr(layer, "time_major", False):
        return None
    activations = {key: getattr(cell, key) for key in ("activation", "recurrent_activation") if hasattr(cell, key)}
    code = [type(cell), getattr(type(layer), "inner_loop", type(cell)), *activations.values()]
    if not all(map(generations.is_builtin, code)) or not all(map(inspect.isfunction, activations.values())):
        return None
    return {
        "type": _OPS[type(cell).__name__],
        "units": int(cell.units),
        "use_bias": cell.bias is not None,
        "reset_after": bool(getattr(cell, "reset_after", False)),
        "hard_sigmoid_slope": 1 / 6 if generations.generation_of(layer) == 3 else 0.2,
        **{key: function.__name__ for key, function in activations.items()},
        **{key: bool(getattr(layer, key)) for key in _FLAGS},
    }


def _input_and_states(layer: Layer, sequences: Any, initial_state: Any) -> tuple[Any, list[Any]]:
    """Keras 2 hands a layer its initial state in one list with its input."""
    states = []
    if isinstance(sequences, list) and not getattr(layer, "_num_constants", 0):
        sequences, *states = sequences
    return sequences, states or [state for state in tf.nest.flatten(initial_state) if state is not None]


def _result_shapes(op_type: str, attrs: dict[str, Any], given: tf.TensorShape, directions: int) -> list[list[Any]]:
    """Of the op's outputs, and then of its states."""
    batch, steps, _ = given
    units, merge_mode = attrs["units"], attrs.get("merge_mode")
    width = 2 * units if merge_mode == "concat" else units
    output = [batch, steps, width] if attrs["return_sequences"] else [batch, width]
    outputs = [output, output] if merge_mode == "none" else [output]
    states_per_direction = 2 if op_type == "KerasLSTM" else 1
    return outputs + [[batch, units]] * (directions * states_per_direction)


def _sequence_of(layer: Layer, results: list[Any]) -> Any:
    """Keras 3 returns several results as a tuple, and Keras 2 as a list."""
    return tuple(results) if generations.generation_of(layer) == 3 else results
