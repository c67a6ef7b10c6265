"""The layout of `.keras` and `.weights.h5` files: each layer lies under the attribute that holds it.

A *place* is the path of a group in such a file, such as `layers/block/dense`.
"""

from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

import keras

from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import default_name
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.table import private

_OLDER_LAYERS = "_layer_checkpoint_dependencies"
"""Where TensorFlow 2.13 keeps a model's layers. It lists one with weights twice, so `dense_2` follows `dense`."""
_TRAINING = (keras.Metric, keras.Optimizer, keras.Loss)


class Layout:
    """That of one file."""

    def __init__(self, file: KerasFile, generation: int) -> None:
        self._generation = generation
        self._is_older = any(root.group(_OLDER_LAYERS) for root in file.roots)
        self.name_of_layers = _OLDER_LAYERS if self._is_older else "layers"
        """Under which a model's attribute `layers` lies."""

    def attributes(self, layer: Layer) -> Iterator[tuple[str, Any]]:
        """In the order in which Keras saves them."""
        if self._generation == 2:
            return private("tf_keras.src.saving.saving_lib._walk_trackable")(layer)
        if generations.is_builtin(type(layer)) and generations.is_model(layer):
            return iter([("layers", layer.layers)])
        return private("keras.src.saving.saving_lib._walk_saveable")(layer)

    def is_saved(self, thing: object) -> bool:
        """Whether it has a place of its own, and is not just for training."""
        if self._generation == 2:
            # Metrics are layers there. So are preprocessing layers, which have `update_state` too, and `adapt`.
            is_metric = hasattr(thing, "update_state")
            return hasattr(thing, "adapt") or (generations.is_a(thing, "Layer") and not is_metric)
        saveable = private("keras.src.saving.keras_saveable.KerasSaveable")
        return isinstance(thing, saveable) and not isinstance(thing, _TRAINING)

    def members(self, container: Any, place: str, placed: Container[int]) -> list[tuple[Any, str]]:
        """What a list or dict holds, each with its place. `placed` has the id of all that was saved before it."""
        if self._generation == 2:
            return list(self._members_in_keras_2(container, place, placed))
        return list(self._members_in_keras_3(container, place, set()))

    def _members_in_keras_2(self, container: Any, place: str, placed: Container[int]) -> Iterator[tuple[Any, str]]:
        """It does not look into nested lists, and does not count a layer that it has met before."""
        counts: Counter[str] = Counter()
        met: set[int] = set()
        for member in filter(self.is_saved, items_of(container)):
            if id(member) in placed or id(member) in met:
                continue
            yield member, join(place, _numbered(default_name(member), counts))
            if place.endswith(_OLDER_LAYERS) and member.weights:
                counts[default_name(member)] += 1
            if not self._is_older and generations.is_a(member, "Layer"):
                met.update(map(id, generations.all_layers(member)))

    def _members_in_keras_3(self, container: Any, place: str, opened: set[int]) -> Iterator[tuple[Any, str]]:
        opened.add(id(container))
        counts: Counter[str] = Counter()
        for member in items_of(container):
            if isinstance(member, list | tuple | dict):
                inner_place = join(place, _numbered("container", counts))
                if id(member) not in opened:
                    yield from self._members_in_keras_3(member, inner_place, opened)
            elif self.is_saved(member):
                yield member, join(place, _numbered(default_name(member), counts))


def items_of(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def _numbered(kind: str, counts: Counter[str]) -> str:
    """`dense`, and the next time `dense_1`."""
    name = f"{kind}_{counts[kind]}" if counts[kind] else kind
    counts[kind] += 1
    return name
