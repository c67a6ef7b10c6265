"""The layout of `.keras` and `.weights.h5` files: each layer lies under the attribute that holds it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import Binding, default_name, loads_itself
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.hdf5 import Group
from tb_onnx_names.sources.keras.patches.table import private

_OLDER_LAYERS = "_layer_checkpoint_dependencies"
"""Where TensorFlow 2.13 keeps a model's layers. It lists one with weights twice, so `dense_2` follows `dense`."""
_TRAINING = (keras.Metric, keras.Optimizer, keras.Loss)


def bind(binding: Binding, file: KerasFile, check_names: bool) -> None:
    _Walk(binding, file, check_names).visit(binding.model, "", "")


class _Walk:
    """Visits layers in the order in which Keras saved them, since the first visit decides a shared layer's place."""

    def __init__(self, binding: Binding, file: KerasFile, check_names: bool) -> None:
        self._binding, self._file, self._check_names = binding, file, check_names
        self._generation = generations.generation_of(binding.model)
        self._places: dict[int, str] = {}
        self._is_older = any(root.group(_OLDER_LAYERS) for root in file.roots)

    def visit(self, layer: Layer, place: str, path: str) -> None:
        if id(layer) in self._places:
            return
        self._places[id(layer)] = place
        if generations.is_a(layer, "Layer"):
            self._load(layer, place, path)
            if generations.is_builtin(type(layer)) and not generations.sublayers(layer):
                return
        for name, child in self._attributes(layer):
            if self._is_saved(child):
                self.visit(child, join(place, name), _path_of(child, path))
            elif isinstance(child, list | tuple | dict):
                are_layers = name == "layers" and generations.is_model(layer)
                if are_layers and self._is_older:
                    name = _OLDER_LAYERS
                members = list(self._members(child, join(place, name), set()))
                if are_layers:
                    self._check_layers(members, join(place, name), path)
                for member, member_place in members:
                    self.visit(member, member_place, _path_of(member, path))

    def _attributes(self, layer: Layer) -> Iterator[tuple[str, Any]]:
        if self._generation == 2:
            return private("tf_keras.src.saving.saving_lib._walk_trackable")(layer)
        if generations.is_builtin(type(layer)) and generations.is_model(layer):
            return iter([("layers", layer.layers)])
        return private("keras.src.saving.saving_lib._walk_saveable")(layer)

    def _is_saved(self, thing: object) -> bool:
        if self._generation == 2:
            # Metrics are layers there. So are preprocessing layers, which have `update_state` too, and `adapt`.
            is_metric = hasattr(thing, "update_state")
            return hasattr(thing, "adapt") or (generations.is_a(thing, "Layer") and not is_metric)
        saveable = private("keras.src.saving.keras_saveable.KerasSaveable")
        return isinstance(thing, saveable) and not isinstance(thing, _TRAINING)

    def _members(self, container: Any, place: str, seen: set[int]) -> Iterator[tuple[Any, str]]:
        """What a list or dict holds, each with its place: its class's name, numbered as in `dense`, `dense_1`."""
        seen.add(id(container))
        counts: Counter[str] = Counter()
        for member in container.values() if isinstance(container, dict) else container:
            # Keras 2 does not look into nested lists, and does not count a layer that it has met before.
            is_nested = self._generation == 3 and isinstance(member, list | tuple | dict)
            if not is_nested and not self._is_saved(member):
                continue
            if self._generation == 2 and id(member) in self._places:
                continue
            kind = "container" if is_nested else default_name(member)
            member_place = join(place, f"{kind}_{counts[kind]}" if counts[kind] else kind)
            counts[kind] += 1
            if place.endswith(_OLDER_LAYERS) and member.weights:
                counts[kind] += 1
            if not is_nested:
                yield member, member_place
            elif id(member) not in seen:
                yield from self._members(member, member_place, seen)

    def _groups(self, place: str) -> list[Group]:
        return [group for root in self._file.roots if (group := root.group(place))]

    def _check_layers(self, members: Sequence[tuple[Any, str]], place: str, path: str) -> None:
        """Holds a model's layers against the file's: by their names, and for any that only the file has."""
        if not self._check_names:
            return
        layers, stored_names = [], []
        for layer, layer_place in members:
            if generations.own_variables(layer) or generations.sublayers(layer):
                layers.append(layer)
                stored_names.append(self._name_at(layer_place))
        self._binding.check_names(path, layers, stored_names)
        known_places = {layer_place for _, layer_place in members}
        for group in self._groups(place):
            for name in group.names():
                if join(place, name) in known_places:
                    continue
                unknown = group.group(name)
                if unknown and unknown.holds_arrays():
                    raise self._binding.surplus(self._name_at(join(place, name)) or name)

    def _name_at(self, place: str) -> str | None:
        names = (group.attribute("name") for group in self._groups(join(place, "vars")))
        return next(filter(None, names), None)

    def _load(self, layer: Layer, place: str, path: str) -> None:
        variables, has_assets = generations.own_variables(layer), hasattr(layer, "load_assets")
        # Normalization and attention have weights or none, by their settings.
        may_have_some = hasattr(layer, "scale") or not generations.is_builtin(type(layer))
        if not (variables or has_assets or loads_itself(layer) or (self._check_names and may_have_some)):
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
                    f"Layer '{path}' cannot load the files that {self._file.label} holds for it: {error}. Save the "
                    "model again."
                ) from error


def _path_of(child: Layer, path: str) -> str:
    return join(path, child.name) if generations.is_a(child, "Layer") else path
