"""An ONNX node, as a handler sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import tensorflow as tf

from tb_onnx_names.backend.values import ImportedValue
from tb_onnx_names.errors import ExportError


@dataclass(frozen=True)
class Subgraph:
    """A subgraph. Calling it adds its ops to the current graph, and gives its outputs."""

    graph: onnx.GraphProto
    build: Callable[[Sequence[ImportedValue]], list[ImportedValue]]


@dataclass(frozen=True)
class HandlerNode:
    name: str
    op_type: str
    opset: int
    """The model's version of the op's domain."""
    attrs: dict[str, Any]
    """With ONNX's defaults filled in. Text is `str`, a list of texts holds `bytes`, and a tensor is a `Value`."""
    inputs: Sequence[ImportedValue | None]
    """None for an optional input that is left out."""
    outputs: Sequence[str]
    strict: bool

    def get(self, index: int, attribute: str | None = None) -> ImportedValue | None:
        """An optional input, or else the attribute that stood for it in older opsets."""
        if index < len(self.inputs) and self.inputs[index] is not None:
            return self.inputs[index]
        return ImportedValue(np.asarray(self.attrs[attribute])) if attribute in self.attrs else None

    def value(self, index: int, attribute: str | None = None) -> ImportedValue:
        value = self.get(index, attribute)
        if value is None:
            raise ExportError(f"its input {index} is missing")
        return value

    def values(self) -> list[ImportedValue]:
        return [self.value(index) for index in range(len(self.inputs))]

    def tensor(self, index: int) -> tf.Tensor:
        """An input, in ONNX's layout."""
        return self.value(index).tensor()

    def item(self, index: int, default: Any, attribute: str | None = None) -> Any:
        """An optional scalar input: a number where it is known, else a tensor."""
        value = self.get(index, attribute)
        return default if value is None else value.item()

    def wants(self, index: int) -> bool:
        """Whether an optional output is asked for."""
        return index < len(self.outputs) and bool(self.outputs[index])

    def choice(self, attribute: str, choices: dict[Any, Any], default: Any = None) -> Any:
        """The entry of `choices` that an attribute names."""
        key = self.attrs.get(attribute, default)
        if key not in choices:
            raise ExportError(f"{attribute}={key!r} is not supported")
        return choices[key]
