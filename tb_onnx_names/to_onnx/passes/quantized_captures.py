"""Keeps a subgraph from reading what a DequantizeLinear outside of it gives.

ONNX Runtime moves quantization past nodes such as Transpose, Reshape and MaxPool, and aborts the whole process where
that reaches a value that a subgraph reads. So the subgraph reads a copy, made by a Sum of one input. The runtime
neither drops that node, as it would an Identity, nor looks through it.

Which nodes the runtime looks through differs by release, so every float that follows from a DequantizeLinear counts.
"""

import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Value, nodes_of


def copy_quantized_captures(draft: Draft) -> None:
    dequantized: set[Value] = set()  # What a DequantizeLinear gives, and what follows from that in the same graph.
    copies: dict[Value, Value] = {}
    for node in nodes_of(draft.graph):
        for index, value in enumerate(node.inputs):
            if value not in dequantized:
                continue
            maker = value.producer()
            assert maker is not None
            if maker.graph is node.graph:
                dequantized.update(node.outputs)
            elif value.elem == ir.DataType.FLOAT:
                if value not in copies:
                    copies[value] = Builder.beside(draft, maker, after=True).Sum(value)
                node.replace_input_with(index, copies[value])
        if node.op_type == "DequantizeLinear":
            dequantized.add(node.output)
