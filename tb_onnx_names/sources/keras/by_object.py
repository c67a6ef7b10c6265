"""A TensorFlow checkpoint, whose graph of objects is walked beside the model's."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import REMEDY, Binding
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.lazy_weights import Unread
from tb_onnx_names.sources.tf_checkpoint import OBJECT_GRAPH, Reader


@dataclass(frozen=True)
class CheckpointTensor(Unread):
    reader: Reader
    key: str
    label: str

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        try:
            return np.asarray(self.reader.get_tensor(self.key), dtype)
        except (tf.errors.OpError, IndexError) as error:
            raise ExportError(f"'{self.label}' is cut short or corrupt. {REMEDY}") from error


def bind(binding: Binding, prefix: str) -> None:
    reader = Reader(prefix)
    if not reader.has_tensor(OBJECT_GRAPH):
        raise ExportError(f"{binding.label} was saved from a TensorFlow 1.x graph, not from a Keras model. {REMEDY}")
    nodes = TrackableObjectGraph.FromString(reader.get_tensor(OBJECT_GRAPH)).nodes
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    # The model is the root, as save_weights leaves it, or one entry of a tf.train.Checkpoint.
    entries = {"": 0} | {child.local_name: child.node_id for child in nodes[0].children}
    found = {name: _matches(binding.model, nodes, node) for name, node in entries.items()}
    most = max(len(matches) for matches, _ in found.values())
    best = {entries[name]: name for name, (matches, _) in found.items() if len(matches) == most}
    if most and len(best) > 1 and 0 not in best:
        best = _those_that_fit(best, found, shapes) or best
        if len(best) > 1:
            raise ExportError(
                f"{binding.label} holds several objects that fit the model: {listed(best.values())}. Save the one "
                "that you mean with model.save_weights, or log it with tb_onnx_names.log_model."
            )
    binding.entry = next(iter(best.values()))
    matches, surplus = found[binding.entry]
    models = filter(generations.is_model, generations.all_layers(binding.model))
    members = {id(layer) for model in models for layer in model.layers}
    for variable, layer, path, stored in matches:
        if id(layer) in members:
            _check_name(binding, layer, stored.full_name)
        key = stored.checkpoint_key
        array = CheckpointTensor(tuple(shapes[key]), np.dtype(dtypes[key].as_numpy_dtype), reader, key, binding.label)
        binding.bind(path, variable, array)
        if binding.assigns:
            variable.assign(array)
    if surplus:
        raise binding.surplus(surplus[0])


def _those_that_fit(best: dict[int, str], found: Any, shapes: Any) -> dict[int, str]:
    return {
        node: name
        for node, name in best.items()
        if all(v.shape.is_compatible_with(shapes[stored.checkpoint_key]) for v, _, _, stored in found[name][0])
    }


def _matches(model: Layer, nodes: Any, root: int) -> tuple[list[Any], list[str]]:
    """Each variable with its layer, that layer's path and its stored attribute; and what is left over."""
    matches, surplus = [], []
    pending, seen = deque([(model, nodes[root], model, "")]), {id(model)}
    while pending:
        thing, node, layer, path = pending.popleft()
        if isinstance(thing, tf.Variable | keras.Variable):
            matches += [(thing, layer, path, each) for each in node.attributes if each.name == "VARIABLE_VALUE"]
            continue
        children = tf.train.TrackableView.children(thing)
        for stored in node.children:
            name, child = stored.local_name, children.get(stored.local_name)
            is_unwanted = nodes[stored.node_id].attributes and _is_switched_off(thing, name)
            if child is None and (is_unwanted or name.startswith("layer_with_weights-")):
                surplus.append(join(path, name))
            elif child is not None and id(child) not in seen:
                seen.add(id(child))
                is_layer = generations.is_a(child, "Layer") and child is not getattr(layer, "_functional", None)
                owner = (child, join(path, child.name)) if is_layer else (layer, path)
                pending.append((child, nodes[stored.node_id], *owner))
    return matches, surplus


def _is_switched_off(thing: Any, name: str) -> bool:
    """As the bias of a layer with `use_bias=False` is."""
    return generations.is_a(thing, "Layer") and not generations.is_model(thing) and getattr(thing, name, True) is None


def _check_name(binding: Binding, layer: Layer, full_name: str) -> None:
    """Keras 2 stores `dense/kernel`, and Keras 3 no more than `kernel`."""
    *folders, _ = full_name.split("/")
    if folders and f"/{layer.name}/" not in f"/{full_name}" and generations.generation_of(layer) == 2:
        binding.check_names("", [layer], [folders[-1]])
