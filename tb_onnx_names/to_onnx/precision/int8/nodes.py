"""Writes a plan as QuantizeLinear and DequantizeLinear nodes, in the patterns that ONNX Runtime fuses."""

from collections.abc import Callable, Mapping

import numpy as np
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.passes.quantized_captures import copy_quantized_captures
from tb_onnx_names.to_onnx.precision.choices import Plan, Unit
from tb_onnx_names.to_onnx.precision.float_model import FLOAT, FloatModel, name_of
from tb_onnx_names.to_onnx.precision.int8.grids import Grid
from tb_onnx_names.to_onnx.precision.int8.rounding import Int8Weight
from tb_onnx_names.to_onnx.precision.int8.units import DENSE, KEEPING_THE_GRID, bias_of
from tb_onnx_names.to_onnx.precision.rewriting import Rewriter, cast, step, stored_as


class Int8Rewriter(Rewriter):
    def __init__(
        self, model: FloatModel, plan: Plan, grids: Mapping[Value, Grid], weight: Callable[[Constant], Int8Weight]
    ) -> None:
        super().__init__(model, plan)
        self._grids, self._weight = grids, weight
        self._integers: dict[Value | Constant, Value] = {}
        self._parameters: dict[int, list[Value]] = {}
        """The scale and the zero point of each grid, by its identity."""

    def run(self) -> None:
        super().run()
        if self.plan.units:
            copy_quantized_captures(self.draft)

    def write_unit(self, unit: Unit) -> None:
        node, b = unit.nodes[0], self.builder(unit.nodes[0])
        inputs: list[Value | None] = [self._dequantized(b, tensor) for tensor in unit.reads]
        if unit.weights:
            inputs += self._kernel_and_bias(b, node, unit.weights[0])
        inputs += [value and self.as_float(value, node) for value in node.inputs[len(inputs) :]]
        self.add_like(node, inputs)
        if node.op_type in DENSE and self._would_not_be_fused(node):
            product = self.new[node.output]
            self.new[node.output] = _fence(b, product)
            self.new[node.output].holds, product.holds = product.holds, []
        for activation in unit.nodes[1:]:
            self.write_float(activation)
        for tensor in unit.makes:
            self._quantized(self.builder(unit.nodes[-1]), tensor)

    def write_float(self, node: Node) -> None:
        table = node.inputs[0].constant if node.op_type == "Gather" and not node.attr("axis") else None
        if table and table in self.plan.weights and self._weight(table).input_factors is None:
            self._gather(node, table)
        else:
            super().write_float(node)

    def restore_weight(self, b: Builder, weight: Constant) -> Value:
        # Not DequantizeLinear, which ONNX Runtime would compute again in every run.
        rounded = self._weight(weight)
        values = step(b, "Mul", [cast(b, self._stored(weight), FLOAT), self._scale(b, weight, rounded.scale)], FLOAT)
        if rounded.input_factors is not None:
            values = step(b, "Mul", [values, b.const(rounded.input_factors)], FLOAT)
        return cast(b, values, self.model.constants[weight].elem)

    def restore_tensor(self, b: Builder, tensor: Value) -> Value:
        values = self._dequantized(b, tensor)
        return _fence(b, values) if self._reaches_a_float_kernel(tensor) else values

    def _would_not_be_fused(self, dense: Node) -> bool:
        """ONNX Runtime leaves a product in float if an activation or a QuantizeLinear is among its readers, unless all
        of them fit its kernel. It also makes a float Gemm of a MatMul and an Add, if it can tell the shapes."""
        dims = dense.output.dims or ()
        becomes_a_gemm = dense.op_type == "MatMul" and (len(dims) == 2 or None not in dims)
        disturbing = ("Relu", "Clip", "Add") if becomes_a_gemm else ("Relu", "Clip")
        return any(node.op_type in disturbing or node in self.unit_of for node in dense.output.consumers())

    def _reaches_a_float_kernel(self, tensor: Value) -> bool:
        """ONNX Runtime rounds the weights of a float node by itself, and coarsely, if it stands between int8 ones."""
        for node in tensor.consumers():
            if node in self.unit_of:
                continue
            if node.op_type in ("Conv", "ConvTranspose", *DENSE):
                return True
            if node.op_type in (*KEEPING_THE_GRID, "Slice") and self._reaches_a_float_kernel(node.output):
                return True
        return False

    def _quantized(self, b: Builder, tensor: Value) -> Value:
        if tensor not in self._integers:
            values, factors = self.new[tensor], self._grids[tensor].factors
            if factors is not None:
                values = step(b, "Mul", [values, b.const(factors)], FLOAT)
            self._integers[tensor] = step(b, "QuantizeLinear", [values, *self._grid(b, tensor)], ir.DataType.UINT8)
        return self._integers[tensor]

    def _dequantized(self, b: Builder, tensor: Value) -> Value:
        return step(b, "DequantizeLinear", [self._quantized(b, tensor), *self._grid(b, tensor)], FLOAT)

    def _grid(self, b: Builder, tensor: Value) -> list[Value]:
        grid = self._grids[tensor]
        return self._parameters.setdefault(id(grid), [b.const(grid.scale), b.const(grid.zero_point)])

    def _kernel_and_bias(self, b: Builder, node: Node, weight: Constant) -> list[Value | None]:
        scale = self._weight(weight).scale.ravel()
        axis = int(node.op_type in DENSE and not node.attr("transB"))
        zero_point = b.const(np.zeros(scale.shape, np.int8), label=f"{self._name(weight)}_zero_point")
        kernel = [self._stored(weight), self._scale(b, weight, scale), zero_point]
        inputs: list[Value | None] = [step(b, "DequantizeLinear", kernel, FLOAT, axis=axis)]
        if bias := bias_of(node):
            scale = scale * self._grids[node.inputs[0]].scale
            integers = stored_as(bias, np.rint(self.model.array(bias) / scale.astype(np.float64)).astype(np.int32))
            inputs.append(step(b, "DequantizeLinear", [integers, self._scale(b, bias, scale)], FLOAT, axis=0))
        return inputs

    def _gather(self, node: Node, table: Constant) -> None:
        """Only the rows that are asked for become floats, so the table is a quarter of its size in memory too."""
        b, indices, scale = self.builder(node), self.as_float(node.inputs[1], node), self._weight(table).scale
        (rows,) = b.add("Gather", [self._stored(table), indices], [], [Value(ir.DataType.INT8, node.output.dims)])
        is_by_row = len(scale) > 1
        scales = b.Gather(self._scale(b, table, scale), indices) if is_by_row else self._scale(b, table, scale[0])
        values = cast(b, step(b, "Mul", [cast(b, rows, FLOAT), scales], FLOAT), node.output.elem)
        values.holds = list(node.output.holds)
        self.new[node.output] = values

    def _stored(self, weight: Constant) -> Value:
        if weight not in self._integers:
            self._integers[weight] = stored_as(weight, self._weight(weight).integers)
        return self._integers[weight]

    def _scale(self, b: Builder, weight: Constant, scale: np.ndarray) -> Value:
        return b.const(scale, label=f"{self._name(weight)}_scale")

    def _name(self, weight: Constant) -> str:
        return name_of(self.model.constants[weight])


def _fence(b: Builder, value: Value) -> Value:
    """The same values, from a node that ONNX Runtime's patterns do not look through. It would drop an Identity."""
    return step(b, "Sum", [value], FLOAT)
