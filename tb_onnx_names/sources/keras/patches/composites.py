"""Traces a normalization layer, or the core of an attention layer, as one op, which ONNX has a node for.

| op | inputs | attributes |
|---|---|---|
| `KerasLayerNormalization` | x, [gamma], [beta] | `axis` (the first one), `epsilon`, `scale`, `center` |
| `KerasRMSNormalization` | x, scale | `axis`, `epsilon` |
| `KerasGroupNormalization` | x, [gamma], [beta] | `axis`, `groups`, `epsilon`, `scale`, `center` |
| `KerasAttention` | query, key, value (batch, length, heads, size), [mask] | `scale`, `causal`, `zero_masked` |

Key and value may have fewer heads than the query. Each then serves a group of its heads.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.program.edit import attributes
from tb_onnx_names.program.program import Op
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.patches.definitions import Composite, Definitions
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original, overridden
from tb_onnx_names.sources.keras.patches.marker import marker
from tb_onnx_names.sources.keras.patches.tracer import Tracer


class Composites:
    """The composites of one trace. In its graph, each is a marker with the right inputs and outputs."""

    def __init__(self, tracer: Tracer, plain: Callable[[Hooks], None]) -> None:
        """`plain` adds the hooks that a definition is traced with."""
        self._tracer = tracer
        self._definitions = Definitions(plain)
        self._marked: dict[tf.Operation, Composite] = {}

    def watch(self, hooks: Hooks) -> None:
        hooks.add("*.layers.LayerNormalization.call", self._layer_normalization)
        hooks.add("keras.layers.RMSNormalization.call", self._rms_normalization)
        hooks.add("keras.layers.GroupNormalization.call", self._group_normalization)
        hooks.add("*.layers.MultiHeadAttention._compute_attention", self._attention)
        hooks.add("keras.layers.GroupQueryAttention._compute_attention", self._attention)

    def add(self, composite: Composite, dtype: Any, shapes: Sequence[Any]) -> list[tf.Tensor]:
        values = [
            self._tracer.get_current_value(v) if isinstance(v, keras.Variable) else generations.unwrapped(v).value()
            for v in composite.variables
        ]
        graph = tf.compat.v1.get_default_graph()
        outputs = marker(graph, composite.type, [*composite.inputs, *values], [dtype] * len(shapes))
        for output, shape in zip(outputs, shapes, strict=True):
            output.set_shape(shape)
        self._marked[outputs[0].op] = composite
        return outputs

    def op_for(self, live: tf.Operation, op: Op) -> Op | None:
        if (composite := self._marked.get(live)) is None:
            return None
        attrs = {
            key: AttrValue(f=value) if isinstance(value, float) else attributes(value=value)["value"]
            for key, value in composite.attrs.items()
        }
        # The definition must not hold on to the traced graph.
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in composite.inputs]
        define = partial(self._definitions.of, composite._replace(inputs=specs), op)
        return replace(op, type=composite.type, attrs=attrs, definition=cache(define))

    def _layer_normalization(self, call: Original, layer: Layer, inputs: tf.Tensor) -> Any:
        def compute(x: tf.Tensor) -> list[tf.Tensor]:
            # Keras 2 would use a batch norm in training mode for this.
            with overridden(layer, _fused=False):
                return [call(layer, x)]

        axis = _first_axis(layer, inputs)
        if axis is None or getattr(layer, "rms_scaling", False):
            return compute(inputs)[0]
        scale, center = layer.gamma is not None, layer.beta is not None
        attrs = {"axis": axis, "epsilon": float(layer.epsilon), "scale": scale, "center": center}
        composite = Composite("KerasLayerNormalization", attrs, compute, [inputs], _gamma_and_beta(layer), layer)
        return self.add(composite, inputs.dtype, [inputs.shape])[0]

    def _rms_normalization(self, call: Original, layer: Layer, x: tf.Tensor) -> Any:
        if (axis := _first_axis(layer, x)) is None:
            return call(layer, x)
        attrs = {"axis": axis, "epsilon": float(layer.epsilon)}
        composite = Composite("KerasRMSNormalization", attrs, lambda x: [call(layer, x)], [x], [layer.scale], layer)
        return self.add(composite, x.dtype, [x.shape])[0]

    def _group_normalization(self, call: Original, layer: Layer, x: tf.Tensor) -> Any:
        rank = (x.shape.rank or 0) if isinstance(x, tf.Tensor) else 0
        if rank < 3 or layer.axis not in (-1, 1, rank - 1) or x.dtype != layer.compute_dtype:
            return call(layer, x)
        # Before Keras 3.15 its weights take the type of mixed precision, which they would not in the definition.
        if any(weight.dtype != layer.variable_dtype for weight in layer.weights):
            return call(layer, x)
        attrs = {"axis": layer.axis % rank, "groups": layer.groups, "epsilon": float(layer.epsilon)}
        attrs |= {"scale": bool(layer.scale), "center": bool(layer.center)}
        variables = _gamma_and_beta(layer)
        composite = Composite("KerasGroupNormalization", attrs, lambda x: [call(layer, x)], [x], variables, layer)
        return self.add(composite, x.dtype, [x.shape])[0]

    def _attention(self, attend: Original, layer: Layer, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(attend).bind(layer, *args, **kwargs).arguments
        query, key, value, mask = given["query"], given["key"], given["value"], given.get("attention_mask")
        wants_scores = any(each.get("return_attention_scores") for each in (given, self._tracer.frame.arguments))
        if given.get("training") or wants_scores or not _attends_as_keras_does(layer):
            return attend(layer, *args, **kwargs)
        has_one_axis = tuple(getattr(layer, "_attention_axes", (1,))) == (1,)
        has_usual_mask = mask is None or (not mask.dtype.is_floating and mask.shape.rank in (2, 3, 4))
        if not (has_one_axis and has_usual_mask and have_fixed_heads(query, key, value)):
            return attend(layer, *args, **kwargs)
        causal = {"use_causal_mask": True} if given.get("use_causal_mask") else {}

        def compute(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, mask: Any = None) -> list[tf.Tensor]:
            return [attend(layer, query, key, value, mask, False, **causal)[0]]

        # Where a query sees no key, Keras averages all values, except in Keras 3 for a layer that has dropout.
        zero_masked = generations.generation_of(layer) == 3 and layer.dropout > 0 and softmax_zeroes_masked()
        attrs = {"scale": key.shape[3] ** -0.5, "causal": bool(causal), "zero_masked": bool(zero_masked)}
        inputs = [query, key, value] + ([] if mask is None else [as_boolean(mask)])
        shape = [*query.shape[:3], value.shape[3]]
        composite = Composite("KerasAttention", attrs, compute, inputs, layer=layer)
        return self.add(composite, value.dtype, [shape])[0], None


def _first_axis(layer: Layer, x: tf.Tensor) -> int | None:
    """None unless the layer normalizes the last axes of a tensor of its own type."""
    if not isinstance(x, tf.Tensor) or not x.shape.rank or x.dtype != layer.compute_dtype:
        return None
    axes = [axis % x.shape.rank for axis in tf.nest.flatten(layer.axis)]
    return -len(axes) if axes == list(range(x.shape.rank - len(axes), x.shape.rank)) else None


def _gamma_and_beta(layer: Layer) -> list[AnyVariable]:
    return [each for each in (layer.gamma, layer.beta) if each is not None]


def have_fixed_heads(*tensors: tf.Tensor) -> bool:
    """Whether each is (batch, length, heads, size), with known numbers for the last two."""
    return all(tensor.shape.rank == 4 and None not in tensor.shape[2:] for tensor in tensors)


def as_boolean(mask: tf.Tensor) -> tf.Tensor:
    """keras-hub's masks hold the integers 0 and 1."""
    return mask if mask.dtype == tf.bool else mask > 0


@cache
def softmax_zeroes_masked() -> bool:
    """Whether the installed Keras 3's `Softmax` gives zeros for a row that is masked whole. Early releases do not."""
    with tf.init_scope():
        softmax = keras.layers.Softmax(name="probe", dtype="float32")
        return float(softmax.call(tf.zeros([1, 2]), tf.zeros([1, 2], tf.bool))[0, 0]) == 0


def _attends_as_keras_does(layer: Layer) -> bool:
    """keras-hub's subclass only adds a cache around it."""
    kind = type(layer)
    is_cached = kind.__name__ == "CachedMultiHeadAttention" and kind.__module__.startswith("keras_hub.")
    return is_cached or generations.is_builtin(kind)
