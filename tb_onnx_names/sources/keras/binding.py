"""Binds each variable of a built model to one stored array, or refuses. The model gets values only if it must."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.program import fits
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.build import Built
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.patches.hooks import Original
from tb_onnx_names.sources.keras.patches.table import private
from tb_onnx_names.sources.lazy_weights import Unread

REMEDY = "Choose another checkpoint with --weights."
_LOADERS = ("load_own_variables", "load_assets", "finalize_state")


class Binding:
    """Of one model to one checkpoint, which messages call `label`."""

    def __init__(self, built: Built, label: str) -> None:
        self.model, self.label = built.model, label
        self.arrays: dict[int, Any] = {}
        """Anything that NumPy can read, by the variable's key."""
        self._loaders = [layer for layer in generations.all_layers(self.model) if loads_itself(layer)]
        self.assigns = bool(self._loaders)
        """Whether the variables get their values, since code that may read any of them runs as the model loads."""
        self.changed_model = self.assigns
        """Whether the model took in something of this checkpoint, such as a vocabulary."""
        self.froze_inside = False
        """Whether frozen layers had to be frozen throughout, for their weights to be in the order of the file."""
        self.is_beyond_keras = False
        """Whether names showed that the file's order is another than the one that Keras would load it in."""
        self.entry = ""
        """The model's name in a `tf.train.Checkpoint` that holds more than the model."""
        self._built = built
        self._path = ""

    def bind(self, path: str, variable: AnyVariable, array: Any) -> None:
        shape = tuple(generations.unwrapped(variable)._shape)
        dtype, name = dtype_of(variable), generations.name_of(variable)
        if not fits(shape, array.shape):
            raise ExportError(
                f"{self.called(path)} needs a {name} of shape {shape}, but {self.label} holds {tuple(array.shape)}. "
                + REMEDY
            )
        if _is_float(dtype) != _is_float(array.dtype):
            raise ExportError(
                f"{self.called(path)} needs a {name} of type {dtype}, but {self.label} holds {array.dtype}. {REMEDY}"
            )
        self.arrays[generations.key_of(variable)] = array

    def begin(self, path: str) -> None:
        """Names the layer that the next assignments are for."""
        self._path = path

    def finalize(self) -> None:
        """Lets layers compute what they keep beside their variables, such as the boundaries of bins."""
        for layer in self._loaders:
            if hasattr(layer, "finalize_state"):
                layer.finalize_state()

    def check_names(self, path: str, layers: Sequence[Layer], stored: Sequence[str | None]) -> None:
        """Keras loads by position. Only names that it made up, and numbered differently, may differ."""
        names = {layer.name for layer in layers}
        reordered = names == set(stored)
        for layer, other in zip(layers, stored, strict=True):
            if other not in (None, layer.name) and (reordered or not is_made_up(layer, layer.name, str(other))):
                where = f" of '{path}'" if path else ""
                raise ExportError(
                    f"{self.label} holds the weights of a layer '{other}' where the model has the layer "
                    f"'{layer.name}'{where}, so they are another model's. {REMEDY}"
                )

    def miscount(self, path: str, variables: Sequence[AnyVariable], arrays: Sequence[Any]) -> ExportError:
        needs = ", ".join(f"{generations.name_of(v)} {tuple(v.shape)}" for v in variables) or "no weights"
        holds = ", ".join(str(tuple(array.shape)) for array in arrays) or "none"
        return ExportError(f"{self.called(path)} needs {needs}, but {self.label} holds {holds} for it. {REMEDY}")

    def surplus(self, name: str) -> ExportError:
        return ExportError(
            f"{self.label} holds weights for '{name}' that the model does not have, so they are another model's. "
            + REMEDY
        )

    def called(self, path: str) -> str:
        return f"Layer '{path}'" if path else f"The model '{self.model.name}'"

    def assign(self, assign: Original, variable: AnyVariable, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Stands in for an assignment that a layer's own loading code makes."""
        self.bind(self._path, variable, value if isinstance(value, Unread) else np.asarray(value))
        if self._built.variables.is_hollow(variable) and not self.assigns:
            return variable
        self.changed_model = True
        return assign(variable, np.asarray(value), *args, **kwargs)


def _is_float(dtype: np.dtype) -> bool:
    return dtype.kind in "fV"  # V is bfloat16.


def dtype_of(variable: AnyVariable) -> np.dtype:
    return np.dtype(tf.as_dtype(generations.unwrapped(variable).dtype).as_numpy_dtype)


def loads_itself(layer: Layer) -> bool:
    """Whether it loads with the user's code, or is a Keras 2 `Discretization`, which keeps a summary of its data."""
    if generations.is_a(layer, "Discretization") and generations.own_variables(layer):
        return True
    methods = (getattr(type(layer), name, None) for name in _LOADERS)
    return any(method is not None and not generations.is_builtin(method) for method in methods)


def default_name(layer: object) -> str:
    """`dense` for a Dense layer."""
    return private("keras.src.utils.naming.to_snake_case")(type(layer).__name__)


def is_made_up(layer: Layer, *names: str) -> bool:
    """Whether these are all names that Keras gives to a layer of this class: `dense`, `dense_3`."""
    stem = default_name(layer).replace("_", "")
    stems = {stem, "model"} if stem == "functional" else {stem}
    return all(re.sub(r"_\d+$", "", name).replace("_", "") in stems for name in names)
