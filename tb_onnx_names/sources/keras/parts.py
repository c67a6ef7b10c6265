"""The parts of a Keras model that the option `signature` chooses among: its methods, its sub-models and theirs."""

from collections.abc import Iterator
from typing import NamedTuple

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.program.edit import join
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import is_made_up
from tb_onnx_names.sources.keras.computing_methods import computing_methods
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches import prediction

_MOST_LISTED = 40


class Part(NamedTuple):
    """A model or sub-model, and which of its methods to export."""

    layer: Layer
    method: str | None = None
    """None leaves it open whether that is `call` or `predict`."""
    path: str = ""
    """Of a sub-model, such as `generator` or `gan/encoder`."""

    @property
    def is_own_method(self) -> bool:
        """Whether it is a method that Keras knows nothing of, such as `encode`."""
        return self.method not in (None, "call", "predict")

    def signature_of(self, method: str) -> str:
        return f"{self.path}.{method}" if self.path else method


class Parts:
    """Those of one model. A name is only ever looked up here, so it cannot reach any other attribute of the model."""

    def __init__(self, model: Layer) -> None:
        self._model = model
        self._parts: dict[str, Part] = {}
        self._seen = {id(model)}
        self.offered: list[str] = []
        """One name for each part that differs from the others, the model's own methods first."""
        self._add(Part(model), [""])

    def chosen(self, wanted: str | None) -> Part:
        name, choices = self._model.name, listed(self.offered, _MOST_LISTED)
        if wanted in self._parts:
            return self._parts[wanted]
        if not self.offered:
            raise ExportError(f"'{name}' has no method 'call' and no sub-model, so there is nothing to export.")
        if wanted is not None:
            raise ExportError(f"'{name}' has no signature '{wanted}'. Choose from {choices} with --signature.")
        if not generations.has_call(self._model):
            message = f"'{name}' has no method 'call'. Choose one of its parts with --signature: {choices}."
            raise ChoiceError(message, "signature", self.offered)
        return Part(self._model)

    def _add(self, owner: Part, paths: list[str]) -> None:
        """`paths` holds each way to write the owner's path. The first is the one that is offered."""
        layer = owner.layer
        if generations.has_call(layer):
            has_choice = prediction.may_differ_from_call(layer)
            if owner.path:
                self._name(owner, paths, is_offered=True)
            self._name_method(owner, paths, "call", is_offered=has_choice or not owner.path)
            if generations.is_model(layer):
                self._name_method(owner, paths, "predict", is_offered=has_choice)
        for method in computing_methods(layer):
            self._name_method(owner, paths, method, is_offered=True)
        for inner, names in sub_models(layer):
            if id(inner) not in self._seen:
                self._seen.add(id(inner))
                inner_paths = [join(owner.path, name) for name in names]
                self._add(Part(inner, None, inner_paths[0]), inner_paths)

    def _name_method(self, owner: Part, paths: list[str], method: str, is_offered: bool) -> None:
        names = [owner._replace(path=path).signature_of(method) for path in paths]
        self._name(owner._replace(method=method), names, is_offered)

    def _name(self, part: Part, names: list[str], is_offered: bool) -> None:
        free = [name for name in names if name not in self._parts]
        self._parts |= dict.fromkeys(free, part)
        if is_offered and free:
            self.offered.append(free[0])


def sub_models(layer: Layer) -> Iterator[tuple[Layer, list[str]]]:
    """The models that a layer holds, and those of its attributes that are layers of the user's made of further layers.

    Each comes with its names: that of its attribute, if it has one, and its own.
    """
    attributes = _attributes(layer)
    inner_layers = generations.sublayers(layer)
    own_names = [inner.name for inner in inner_layers]
    for inner in inner_layers:
        attribute = attributes.get(id(inner))
        is_block = attribute and generations.sublayers(inner) and not generations.is_builtin(type(inner))
        if not is_block and not generations.is_model(inner):
            continue
        if attribute is None:
            yield inner, [inner.name]
        elif own_names.count(inner.name) > 1:
            yield inner, [attribute]
        elif is_made_up(inner, inner.name):
            yield inner, [attribute, inner.name]
        else:
            yield inner, [inner.name, attribute]


def _attributes(layer: Layer) -> dict[int, str]:
    """The name of each public attribute, by the id of its value. `_backbone` counts if a property `backbone` does."""
    if generations.is_builtin(type(layer)):
        return {}
    names: dict[int, str] = {}
    for key, value in vars(layer).items():
        name = key.lstrip("_")
        if name == key or isinstance(getattr(type(layer), name, None), property):
            names.setdefault(id(value), name)
    return names
