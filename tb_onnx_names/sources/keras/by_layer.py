"""The older HDF5 layout: a list of layers, each with a list of all the weights in and below it."""

from typing import Any, NamedTuple

import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import Binding
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.hdf5 import Group
from tb_onnx_names.sources.keras.patches.table import private
from tb_onnx_names.sources.keras.weight_order import stored_order


def bind(binding: Binding, file: KerasFile, check_names: bool) -> None:
    model, (root,) = binding.model, file.roots
    root = root.group("model_weights") or root
    listed = (_stored_layer(root, name) for name in listed_in(root, "layer_names"))
    stored = [each for each in listed if each.names]
    plan = _plan(binding, stored, check_names)
    if not all(step.is_in_keras_order for step in plan) and freeze_inside(model):
        binding.froze_inside = binding.changed_model = True
        plan = _plan(binding, stored, check_names)
    own = generations.own_variables(model)
    plan.append(_paired(model, "", own, _stored_layer(root, "top_level_model_weights")))
    for step in plan:
        _assign(binding, step)


def freeze_inside(model: Layer) -> bool:
    """Freezes the layers inside each frozen layer, as `layer.trainable = False` did before the model was saved.

    A configuration does not record that for layers which a layer makes itself. Returns whether any changed.
    """
    changed = False
    for layer in generations.all_layers(model):
        is_partly_frozen = not layer.trainable and any(each.trainable for each in generations.all_layers(layer))
        if is_partly_frozen and not generations.symbolic_ports(layer):
            changed = True
            for inner in generations.all_layers(layer):
                inner.trainable = False
    return changed


class _StoredLayer(NamedTuple):
    """What the file holds for one of the model's layers."""

    name: str
    names: list[str]
    """Of its weights, such as `dense/kernel:0`."""
    arrays: list[Any]


def _stored_layer(root: Group, name: str) -> _StoredLayer:
    group = root.group(name)
    if group is None:
        return _StoredLayer(name, [], [])
    names = listed_in(group, "weight_names")
    return _StoredLayer(name, names, [group.array(each) for each in names])


class _Step(NamedTuple):
    """The weights of one of the model's layers, and of all below it."""

    layer: Layer
    path: str
    variables: list[AnyVariable]
    arrays: list[Any]
    order: list[int] | None
    """For each variable, the position of its array. None where the names leave that open."""

    @property
    def is_in_keras_order(self) -> bool:
        return self.order == list(range(len(self.arrays)))


def _plan(binding: Binding, stored: list[_StoredLayer], check_names: bool) -> list[_Step]:
    layers = [layer for layer in binding.model.layers if layer.weights or _hides_weights(layer)]
    if check_names:
        common = min(len(layers), len(stored))
        binding.check_names("", layers[:common], [each.name for each in stored[:common]])
    if len(stored) > len(layers):
        raise binding.surplus(stored[len(layers)].name)
    stored = stored + [_StoredLayer(layer.name, [], []) for layer in layers[len(stored) :]]
    return [
        _paired(layer, layer.name, layer.trainable_weights + layer.non_trainable_weights, each)
        for layer, each in zip(layers, stored, strict=True)
    ]


def _hides_weights(layer: Layer) -> bool:
    """In Keras 2, a frozen layer lists none of the weights of its unfrozen children."""
    return not layer.trainable and any(map(generations.own_variables, generations.all_layers(layer)))


def _paired(layer: Layer, path: str, variables: list[AnyVariable], stored: _StoredLayer) -> _Step:
    order = stored_order(layer, variables, stored.names) if len(stored.names) == len(variables) else None
    return _Step(layer, path, variables, stored.arrays, order)


def _assign(binding: Binding, step: _Step) -> None:
    if len(step.arrays) != len(step.variables):
        raise binding.miscount(step.path, step.variables, step.arrays)
    if step.order is None:
        raise ExportError(
            f"{binding.label} lists the weights of '{step.path}' in another order than the model does, and under "
            "names that Keras made up. Name the layers, or save the model as a .keras file."
        )
    binding.is_beyond_keras |= not step.is_in_keras_order
    stored = {id(variable): step.arrays[place] for variable, place in zip(step.variables, step.order, strict=True)}
    if step.path and generations.generation_of(step.layer) == 2:
        for inner in generations.all_layers(step.layer):
            stored |= _from_cudnn(inner, stored)
    owners = _owners(step.layer, step.path)
    for variable in step.variables:
        binding.begin(owners.get(id(variable), step.path))
        variable.assign(stored[id(variable)])


def _from_cudnn(layer: Layer, stored: dict[int, Any]) -> dict[int, Any]:
    """The weights of a CuDNNLSTM or a CuDNNGRU, in the form of an LSTM or a GRU. Empty for any other weights."""
    is_recurrent = generations.is_a(layer, "LSTM") or generations.is_a(layer, "GRU")
    if not is_recurrent or not layer.use_bias:
        return {}
    cell = layer.cell
    has_two_biases = stored[id(cell.bias)].shape == (2 * cell.kernel.shape[1],)
    if not has_two_biases:
        return {}
    keys = [id(cell.kernel), id(cell.recurrent_kernel), id(cell.bias)]
    convert = private("tf_keras.src.saving.legacy.hdf5_format._convert_rnn_weights")
    return dict(zip(keys, convert(layer, [np.asarray(stored[key]) for key in keys]), strict=True))


def _owners(layer: Layer, path: str) -> dict[int, str]:
    """The path of the layer that holds each variable. The model's own step, whose path is empty, has no sub-layers."""
    found = {id(variable): path for variable in generations.own_variables(layer)}
    if path:
        for child in generations.sublayers(layer):
            found |= _owners(child, join(path, child.name))
    return found


def listed_in(group: Group, name: str) -> list[str]:
    """A list that is too long for one attribute is split over numbered ones."""
    if (whole := group.attribute(name)) is not None:
        return whole
    items: list[str] = []
    number = 0
    while (part := group.attribute(f"{name}{number}")) is not None:
        items += part
        number += 1
    return items
