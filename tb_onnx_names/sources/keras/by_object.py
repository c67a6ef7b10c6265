"""A TensorFlow checkpoint, whose graph of objects is walked beside the model's."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import REMEDY, Binding
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.lazy_weights import Unread
from tb_onnx_names.sources.tf_checkpoint import OBJECT_GRAPH, Reader

StoredObjects = Sequence[TrackableObjectGraph.TrackableObject]
Shapes = Mapping[str, list[int]]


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


class _Match(NamedTuple):
    """A variable of the model, and where the checkpoint stores it."""

    variable: AnyVariable
    layer: Layer
    path: str
    key: str
    stored_name: str


@dataclass
class _Fit:
    """How one object of the checkpoint fits the model."""

    entry: str
    """Its name in a `tf.train.Checkpoint`. Empty for the root, which is where `save_weights` puts a model."""
    matches: list[_Match] = field(default_factory=list)
    surplus: list[str] = field(default_factory=list)
    """Weights and layers that it has and the model lacks."""

    def has_shapes(self, shapes: Shapes) -> bool:
        return all(match.variable.shape.is_compatible_with(shapes[match.key]) for match in self.matches)


def bind(binding: Binding, prefix: str) -> None:
    reader = Reader(prefix)
    if not reader.has_tensor(OBJECT_GRAPH):
        raise ExportError(f"{binding.label} was saved from a TensorFlow 1.x graph, not from a Keras model. {REMEDY}")
    nodes = TrackableObjectGraph.FromString(reader.get_tensor(OBJECT_GRAPH)).nodes
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    fit = _best_fit(binding, nodes, shapes)
    binding.entry = fit.entry
    models = filter(generations.is_model, generations.all_layers(binding.model))
    members = {id(layer) for model in models for layer in model.layers}
    for match in fit.matches:
        if id(match.layer) in members:
            _check_name(binding, match.layer, match.stored_name)
        dtype = np.dtype(dtypes[match.key].as_numpy_dtype)
        array = CheckpointTensor(tuple(shapes[match.key]), dtype, reader, match.key, binding.label)
        binding.bind(match.path, match.variable, array)
        if binding.assigns:
            match.variable.assign(array)
    if fit.surplus:
        raise binding.surplus(fit.surplus[0])


def _best_fit(binding: Binding, nodes: StoredObjects, shapes: Shapes) -> _Fit:
    """Of the root and its entries, the one that holds most of the model's variables. The root wins a tie."""
    entries = {0: ""}
    for child in nodes[0].children:
        entries.setdefault(child.node_id, child.local_name)
    fits = [_walk(binding.model, nodes, node, entry) for node, entry in entries.items()]
    most = max(len(fit.matches) for fit in fits)
    best = [fit for fit in fits if len(fit.matches) == most]
    if best[0] is fits[0] or len(best) == 1:
        return best[0]
    with_shapes = [fit for fit in best if fit.has_shapes(shapes)]
    if len(with_shapes) == 1:
        return with_shapes[0]
    names = listed(fit.entry for fit in with_shapes or best)
    raise ExportError(
        f"{binding.label} holds several objects that fit the model: {names}. Save the one that you mean with "
        "model.save_weights, or log it with tb_onnx_names.log_model."
    )


def _walk(model: Layer, nodes: StoredObjects, root: int, entry: str) -> _Fit:
    """Follows the attributes that both sides have, breadth first, as TensorFlow does when it restores."""
    fit = _Fit(entry)
    # Each item is a live object, its stored counterpart, and the layer that owns it with that layer's path.
    pending = deque([(model, nodes[root], model, "")])
    seen = {id(model)}
    while pending:
        thing, node, layer, path = pending.popleft()
        if isinstance(thing, tf.Variable | keras.Variable):
            for stored in node.attributes:
                if stored.name == "VARIABLE_VALUE":
                    fit.matches.append(_Match(thing, layer, path, stored.checkpoint_key, stored.full_name))
            continue
        children = tf.train.TrackableView.children(thing)
        for reference in node.children:
            name, child_node = reference.local_name, nodes[reference.node_id]
            child = children.get(name)
            if child is None:
                is_unwanted = child_node.attributes and _is_switched_off(thing, name)
                if is_unwanted or name.startswith("layer_with_weights-"):
                    fit.surplus.append(join(path, name))
            elif id(child) not in seen:
                seen.add(id(child))
                # A Sequential keeps a Functional of its own layers, which adds nothing to their paths.
                if generations.is_a(child, "Layer") and child is not getattr(layer, "_functional", None):
                    pending.append((child, child_node, child, join(path, child.name)))
                else:
                    pending.append((child, child_node, layer, path))
    return fit


def _is_switched_off(thing: object, name: str) -> bool:
    """As the bias of a layer with `use_bias=False` is."""
    return generations.is_a(thing, "Layer") and not generations.is_model(thing) and getattr(thing, name, True) is None


def _check_name(binding: Binding, layer: Layer, full_name: str) -> None:
    """Keras 2 stores `dense/kernel`, and Keras 3 no more than `kernel`."""
    *folders, _ = full_name.split("/")
    if folders and f"/{layer.name}/" not in f"/{full_name}" and generations.generation_of(layer) == 2:
        binding.check_names("", [layer], [folders[-1]])
