"""Builds and traces each kind of layer once. A deep network repeats a few dozen, under other names and weights."""

import copy
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.program.program import Op
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks
from tb_onnx_names.sources.keras.patches.table import private

_FAMILY = "_onnx_names_family"
_MARKER = "PyFuncStateless"
_OPAQUE = re.compile(f"{_MARKER}|Placeholder|If$|While|Case|Call|Random|Check|Print")
"""The ops that become something else as the graph is flattened, or are refused."""


def copy_equal_layers(hooks: Hooks) -> None:
    """While a Keras 3 model is built, a simple layer with the configuration of an earlier one is copied from it."""
    firsts: dict[str, Any] = {}
    members: set[int] = set()

    def deserialize(original: Callable[..., Any], config: Any, *args: Any, **kwargs: Any) -> Any:
        settings = config.get("config") if type(config) is dict else None
        if type(settings) is dict and type(settings.get("layers")) is list:
            members.update(map(id, settings["layers"]))
        elif type(settings) is dict and id(config) in members and _may_be_simple(config):
            parts = [config["registered_name"], settings | {"name": None}, config.get("build_config")]
            if (key := json.dumps(parts, default=id)) in firsts:
                return _copy(firsts[key], settings["name"])
            # Inside a Sequential model, Keras would put off building it.
            with Hooks() as now:
                now.hold_setting("serialization_deferred_build_state", None)
                layer = original(config, *args, **kwargs)
            if _is_simple(layer):
                vars(layer)[_FAMILY] = len(firsts)
                firsts[key] = layer
            return layer
        return original(config, *args, **kwargs)

    hooks.add("keras.src.saving.serialization_lib.deserialize_keras_object", deserialize)


def _may_be_simple(config: dict[str, Any]) -> bool:
    """A map of dtype policies tells layers apart by their paths."""
    policy = config["config"].get("dtype")
    is_mapped = isinstance(policy, dict) and policy.get("class_name") == "DTypePolicyMap"
    is_builtin = str(config.get("registered_name")).startswith("keras.layers>")
    return is_builtin and "name" in config["config"] and "shared_object_id" not in config and not is_mapped


def _is_simple(layer: Layer) -> bool:
    """Whether all that tells it from a twin is its name and the variables that its attributes hold."""
    return (
        generations.is_builtin(type(layer))
        and layer.built
        and not (layer._layers or layer._inbound_nodes or layer.quantization_mode)
        and not getattr(layer, "lora_enabled", False)
        and not (hasattr(layer, "load_assets") or isinstance(layer, keras.layers.Lambda))
    )


def _copy(layer: Layer, name: str) -> Any:
    copies = {id(variable): copy.copy(variable) for variable in generations.own_variables(layer)}
    state = {key: copies.get(id(value), value) for key, value in vars(layer).items()}
    for key in "_trainable_variables", "_non_trainable_variables":
        state[key] = [copies[id(variable)] for variable in state[key]]
    twin = object.__new__(type(layer))
    vars(twin).update(state, name=name, _inbound_nodes=[], _outbound_nodes=[])
    return twin


class _Template(NamedTuple):
    prefix: str
    """What the names of its ops begin with."""
    arguments: Sequence[tf.Tensor]
    """The layer's inputs, then its variables."""
    ops: Sequence[tf.Operation]
    output: tf.Tensor


class Stamps:
    """A call like an earlier one of a twin is traced as a marker, which `expand` replaces by that call's ops."""

    def __init__(self, graph: tf.Graph, read: Callable[[keras.Variable], tf.Tensor]) -> None:
        self._graph, self._read = graph, read
        self._templates: dict[Any, _Template | None] = {}
        self._markers: dict[str, tuple[_Template, str]] = {}
        self.made: list[tf.Operation] = []
        """Every op of the trace so far."""
        self.flattened: dict[tf.Operation, Op] = {}

    def call(
        self, call: Callable[..., Any], layer: Layer, name: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """`name` is the layer's, as the names of ops can hold it."""
        inputs = tf.nest.flatten(args) if _FAMILY in vars(layer) else ()
        has_options = any(value is not None and value is not False for value in kwargs.values())
        if not inputs or has_options or not all(map(self._is_plain, inputs)):
            return call(layer, *args, **kwargs)
        first = {id(tensor): index for index, tensor in enumerate(inputs)}
        key = vars(layer)[_FAMILY], *((first[id(t)], t.dtype, str(t._shape)) for t in inputs), *kwargs
        arguments = [*inputs, *map(self._read, generations.own_variables(layer))]
        if template := self._templates.get(key):
            return self._marker(template, self._graph.unique_name(name) + "/", arguments)
        start, prefix = len(self.made), self._graph.unique_name(name, mark_as_used=False) + "/"
        output = call(layer, *args, **kwargs)
        self._templates.setdefault(key, self._template(prefix, arguments, self.made[start:], output))
        return output

    def expand(self, ops: Iterable[Op]) -> tuple[Op, ...]:
        result = []
        for op in ops:
            result += self._stamped(op, *self._markers[op.name]) if op.name in self._markers else [op]
        return tuple(result)

    def _is_plain(self, tensor: Any) -> bool:
        is_here = tf.is_symbolic_tensor(tensor) and tensor.graph is self._graph is tf.compat.v1.get_default_graph()
        return is_here and private("keras.src.backend.common.masking.get_keras_mask")(tensor) is None

    def _template(self, prefix: str, arguments: list[tf.Tensor], ops: list[tf.Operation], output: Any) -> Any:
        if not self._is_plain(output) or output.op not in ops or len(output.op.outputs) > 1:
            return None
        known = {id(tensor) for tensor in (*arguments, *(tensor for op in ops for tensor in op.outputs))}
        is_closed = all(id(tensor) in known for op in ops for tensor in op.inputs)
        is_plain = all(op.name.startswith(prefix) and not _OPAQUE.search(op.type) for op in ops)
        return _Template(prefix, arguments, ops, output) if is_closed and is_plain else None

    def _marker(self, template: _Template, prefix: str, arguments: list[tf.Tensor]) -> tf.Tensor:
        """It has the name of the op that will make the output, so no reader has to change."""
        name = prefix + template.output.op.name.removeprefix(template.prefix)
        output = marker(self._graph, name + "/", arguments, [template.output.dtype])[0]
        output.set_shape(template.output.shape)
        self._markers[name] = template, prefix
        return output

    def _stamped(self, marker: Op, template: _Template, prefix: str) -> list[Op]:
        names = {tensor.name: given for tensor, given in zip(template.arguments, marker.inputs, strict=True)}
        stamped, skip = [], len(template.prefix)
        for op in map(self.flattened.__getitem__, template.ops):
            outputs = tuple([tensor._replace(name=prefix + tensor.name[skip:]) for tensor in op.outputs])
            names |= {old.name: new.name for old, new in zip(op.outputs, outputs, strict=True)}
            inputs = tuple([names[name] for name in op.inputs])
            stamped.append(Op(prefix + op.name[skip:], op.type, marker.scope, inputs, outputs, op.attrs))
        return stamped


def marker(graph: tf.Graph, name: str, inputs: Sequence[tf.Tensor], dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
    """An op with any inputs and outputs, which is never run."""
    types = {"Tin": [tensor.dtype for tensor in inputs], "Tout": dtypes}
    attrs = {key: AttrValue(list={"type": [each.as_datatype_enum for each in kinds]}) for key, kinds in types.items()}
    return graph._create_op_internal(_MARKER, inputs, name=name, attrs=attrs | {"token": AttrValue(s=b"")}).outputs
