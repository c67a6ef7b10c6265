"""Binds the weights of a `.keras` or `.weights.h5` file. `attribute_layout.py` knows where each layer lies."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.attribute_layout import Layout, items_of
from tb_onnx_names.sources.keras.binding import Binding, loads_itself
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.hdf5 import Group

_MADE_BY_COMPILE = re.compile("optimizer|metric|loss")
"""Found in the names of the attributes that hold such things."""


def bind(binding: Binding, file: KerasFile, check_names: bool) -> None:
    _Walk(binding, file, check_names).visit(binding.model, "", "")


class _Walk:
    """Visits layers in the order in which Keras saved them, since the first visit decides a shared layer's place."""

    def __init__(self, binding: Binding, file: KerasFile, check_names: bool) -> None:
        self._binding, self._file, self._check_names = binding, file, check_names
        self._layout = Layout(file, generations.generation_of(binding.model))
        self._visited: set[int] = set()

    def visit(self, layer: Layer, place: str, path: str) -> None:
        if id(layer) in self._visited:
            return
        self._visited.add(id(layer))
        if generations.is_a(layer, "Layer"):
            self._load(layer, place, path)
            if generations.is_builtin(type(layer)) and not generations.sublayers(layer):
                return
        makes_its_layers = _makes_its_layers_itself(layer)
        known = {join(place, "vars")}
        for name, child in self._layout.attributes(layer):
            are_layers = name == "layers" and generations.is_model(layer)
            child_place = join(place, self._layout.name_of_layers if are_layers else name)
            if child is not None:
                known.add(child_place)
            if self._layout.is_saved(child):
                self.visit(child, child_place, _path_of(child, path))
            elif isinstance(child, list | tuple | dict):
                members = self._layout.members(child, child_place, self._visited)
                if are_layers and self._check_names:
                    self._check_layers(members, child_place, path)
                if makes_its_layers and _holds_only_layers(child) and not _MADE_BY_COMPILE.search(name):
                    self._refuse_lost_layers(child_place, {each for _, each in members}, path)
                for member, member_place in members:
                    self.visit(member, member_place, _path_of(member, path))
        if makes_its_layers:
            self._refuse_lost_layers(place, known, path)

    def _refuse_lost_layers(self, place: str, known: set[str], path: str) -> None:
        """Keras passes over the weights of a layer that the user's code no longer makes."""
        for name in self._unknown_weights(place, known):
            if not _MADE_BY_COMPILE.search(name):
                raise ExportError(
                    f"{self._binding.called(path)} was built without the layer "
                    f"'{self._name_at(join(place, name)) or name}', whose weights '{self._file.label}' holds. Its code "
                    "may have changed, or its get_config may leave out an argument. Use the code that it was trained "
                    "with, or log the model with tb_onnx_names.log_model."
                )

    def _unknown_weights(self, place: str, known: set[str]) -> Iterator[str]:
        """The names of the groups in a place that hold weights, but for those whose own places are `known`."""
        for group in self._groups(place):
            for name in group.names():
                first_step = name.partition("\\")[0]  # Keras 2 on Windows makes one name of a whole path.
                unknown = None if join(place, first_step) in known else group.group(name)
                if unknown and unknown.holds_arrays():
                    yield name

    def _groups(self, place: str) -> list[Group]:
        return [group for root in self._file.roots if (group := root.group(place))]

    def _check_layers(self, members: Sequence[tuple[Any, str]], place: str, path: str) -> None:
        """Holds a model's layers against the file's: by their names, and for any that only the file has."""
        layers, stored_names = [], []
        for layer, layer_place in members:
            if generations.own_variables(layer) or generations.sublayers(layer):
                layers.append(layer)
                stored_names.append(self._name_at(layer_place))
        self._binding.check_names(path, layers, stored_names)
        for name in self._unknown_weights(place, {layer_place for _, layer_place in members}):
            raise self._binding.surplus(self._name_at(join(place, name)) or name)

    def _name_at(self, place: str) -> str | None:
        names = (group.attribute("name") for group in self._groups(join(place, "vars")))
        return next(filter(None, names), None)

    def _load(self, layer: Layer, place: str, path: str) -> None:
        variables, has_assets = generations.own_variables(layer), hasattr(layer, "load_assets")
        # Normalization and attention have weights or none, by their settings.
        may_have_some = hasattr(layer, "scale") and self._check_names
        is_users = layer.built and not generations.is_builtin(type(layer))
        if not (variables or has_assets or loads_itself(layer) or may_have_some or is_users):
            return
        store = {name: group.array(name) for group in self._groups(join(place, "vars")) for name in group.names()}
        if self._binding.assigns or has_assets:
            store = {name: np.asarray(array) for name, array in store.items()}
        self._binding.begin(path)
        try:
            layer.load_own_variables(store)
        except (KeyError, ValueError) as error:
            raise self._binding.miscount(path, variables, list(store.values())) from error
        if has_assets:
            self._load_assets(layer, place, path)

    def _load_assets(self, layer: Layer, place: str, path: str) -> None:
        self._binding.changed_model = True
        with self._file.assets(place) as folder:
            try:
                if folder:
                    layer.load_assets(folder)
            except (OSError, ValueError) as error:
                raise ExportError(
                    f"Layer '{path}' cannot load the files that '{self._file.label}' holds for it: {error}. Save "
                    "the model again."
                ) from error


def _makes_its_layers_itself(layer: Layer) -> bool:
    """Whether the user's code has made all that it will. A `compile` of the user's may add layers for training."""
    if not generations.is_a(layer, "Layer") or generations.is_builtin(type(layer)) or not layer.built:
        return False
    return not generations.is_model(layer) or generations.is_builtin(type(layer).compile)


def _holds_only_layers(container: Any) -> bool:
    """In Keras 2, a metric is a layer too."""
    return all(generations.is_a(each, "Layer") and not hasattr(each, "result") for each in items_of(container))


def _path_of(child: Layer, path: str) -> str:
    return join(path, child.name) if generations.is_a(child, "Layer") else path
