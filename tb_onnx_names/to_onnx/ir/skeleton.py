"""An ONNX model that lacks only the values of its weights."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import onnx
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.constants import Constant


class Initializer(NamedTuple):
    name: str
    elem: ir.DataType
    dims: tuple[int, ...]
    constant: Constant

    @property
    def nbytes(self) -> int:
        return math.prod(self.dims) * int(self.elem.itemsize)

    def header(self) -> onnx.TensorProto:
        return onnx.TensorProto(name=self.name, data_type=int(self.elem), dims=self.dims)


@dataclass(frozen=True)
class Skeleton:
    model: onnx.ModelProto
    """Holds the small constants."""
    initializers: tuple[Initializer, ...]
    """The rest."""

    def without_weights(self) -> onnx.ModelProto:
        """A whole model, with the weights as further inputs, for what checks or reads only the graph."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        model.graph.input.extend(
            onnx.helper.make_tensor_value_info(x.name, int(x.elem), x.dims) for x in self.initializers
        )
        return model
