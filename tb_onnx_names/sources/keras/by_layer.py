"""The older HDF5 layout: a list of layers, each with a list of all the weights in and below it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import Binding
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.hdf5 import Group
from tb_onnx_names.sources.keras.patches.table import private


def bind(binding: Binding, file: KerasFile, check_names: bool) -> None:
    model, (root,) = binding.model, file.roots
    root = root.group("model_weights") or root
    groups = {name: root.group(name) for name in listed_in(root, "layer_names")}
    stored = [(name, group) for name, group in groups.items() if group and listed_in(group, "weight_names")]
    layers = [layer for layer in model.layers if layer.weights]
    if check_names:
        common = min(len(layers), len(stored))
        binding.check_names("", layers[:common], [name for name, _ in stored[:common]])
    if len(stored) > len(layers):
        raise binding.surplus(stored[len(layers)][0])
    for index, layer in enumerate(layers):
        variables = layer.trainable_weights + layer.non_trainable_weights
        _bind(binding, layer.name, layer, variables, stored[index][1] if index < len(stored) else None)
    _bind(binding, "", model, generations.own_variables(model), root.group("top_level_model_weights"))


def _bind(binding: Binding, path: str, layer: Layer, variables: list[AnyVariable], group: Group | None) -> None:
    names = listed_in(group, "weight_names") if group else []
    arrays = [group.array(name) for name in names] if group else []
    if len(arrays) != len(variables):
        raise binding.miscount(path, variables, arrays)
    owners = _owners(layer, path)
    ours = [join(owners.get(id(v), path), generations.name_of(v)) for v in variables]
    stored = dict(zip(map(id, variables), _in_order(binding, path, ours, names, arrays), strict=True))
    for inner in generations.all_layers(layer) if path and generations.generation_of(layer) == 2 else ():
        stored |= _from_cudnn(inner, stored)
    for variable, array in zip(variables, stored.values(), strict=True):
        binding.begin(owners.get(id(variable), path))
        variable.assign(array)


def _in_order(binding: Binding, path: str, ours: Sequence[str], names: Sequence[str], arrays: list[Any]) -> list[Any]:
    """Trainable weights are listed first, so freezing part of a nested model changes the order. Names tell."""
    ours, theirs = [_short(name) for name in ours], [_short(name) for name in names]
    if len(set(ours)) < len(ours) or len(set(theirs)) < len(theirs):
        return arrays
    if set(ours) == set(theirs):
        by_name = dict(zip(theirs, arrays, strict=True))
        return [by_name[name] for name in ours]
    ours, theirs = _renumbered(ours), _renumbered(theirs)
    if ours != theirs and set(ours) == set(theirs):
        raise ExportError(
            f"{binding.label} lists the weights of '{path}' in another order than the model does, and under other "
            "names. Name the layers, or save the whole model."
        )
    return arrays


def _from_cudnn(layer: Layer, stored: dict[int, Any]) -> dict[int, Any]:
    """The weights of a CuDNNLSTM or a CuDNNGRU have another order, and two biases."""

    if not (generations.is_a(layer, "LSTM") or generations.is_a(layer, "GRU")) or not layer.use_bias:
        return {}
    keys = [id(variable) for variable in (layer.cell.kernel, layer.cell.recurrent_kernel, layer.cell.bias)]
    if stored[keys[2]].shape != (2 * layer.cell.kernel.shape[1],):
        return {}
    convert = private("tf_keras.src.saving.legacy.hdf5_format._convert_rnn_weights")
    return dict(zip(keys, convert(layer, [np.asarray(stored[key]) for key in keys]), strict=True))


def _short(name: str) -> str:
    return "/".join(name.removesuffix(":0").split("/")[-2:])


def _renumbered(names: Sequence[str]) -> list[Any]:
    """The same for `dense_4/kernel`, `dense_5/kernel` as for `dense/kernel`, `dense_1/kernel`."""
    parts = [re.fullmatch(r"(.*?)(?:_(\d+))?(/[^/]*)?", name, re.DOTALL).groups("0") for name in names]  # type: ignore[union-attr]
    ranks: dict[Any, int] = {}
    counts: Counter[str] = Counter()
    for stem, number in sorted({(stem, int(number)) for stem, number, _ in parts}):
        ranks[stem, number] = counts[stem]
        counts[stem] += 1
    return [(stem, ranks[stem, int(number)], weight) for stem, number, weight in parts]


def _owners(layer: Layer, path: str) -> dict[int, str]:
    found = {id(variable): path for variable in generations.own_variables(layer)}
    for child in generations.sublayers(layer) if path else ():
        found |= _owners(child, join(path, child.name))
    return found


def listed_in(group: Group, name: str) -> list[str]:
    """A list that is too long for one attribute is split over numbered ones."""
    if (whole := group.attribute(name)) is not None:
        return whole
    parts = takewhile(lambda part: part is not None, (group.attribute(f"{name}{index}") for index in count()))
    return [item for part in parts for item in part]
