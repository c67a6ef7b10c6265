"""Reads the first rows of a table by their indices, where the model needs just as many as it asks for.

That is how learned positions are added to a sequence. A Slice gives at most the table's rows, so tools take its length
for another size than the sequence's, and ONNX Runtime's step before quantization stops where the two meet.
"""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node
from tb_onnx_names.to_onnx.ir.edit import replace
from tb_onnx_names.to_onnx.ir.inference import Inference
from tb_onnx_names.to_onnx.ir.symbols import is_free


def gather_from_tables(draft: Draft) -> None:
    slices: list[Node] = [node for node in draft.graph if _slices_a_table(node)]  # type: ignore[misc,arg-type]
    if not slices:
        return
    inference = Inference(draft.graph)
    plans = [(node, inference.shape(node.output), inference.contents(node.inputs[2])) for node in slices]
    for node, shape, ends in plans:
        table, axes = node.inputs[0], node.inputs[3].array
        if shape is None or ends is None or axes is None or None in ends.tolist():
            continue
        wanted = [inference.symbols.settled(end) for end in ends.tolist()]
        # The entries of the Slice that may take less than their whole axis.
        parts = [index for index, end in enumerate(wanted) if is_free(end) or end < table.known_dims[axes[index]]]
        if all(shape[axes[index]] == wanted[index] for index in parts):
            b = Builder.beside(draft, node)
            for index in parts:
                rows = b.Range(0, b.Gather(node.inputs[2], index), 1)
                table = b.Gather(table, rows, axis=int(axes[index]) or None)
            replace(node.output, table)


def _slices_a_table(node: Node) -> bool:
    """From its start to a computed end, in steps of 1."""
    if node.op_type != "Slice" or len(node.inputs) != 4:
        return False
    table, starts, ends, _ = node.inputs
    return bool(table.constant) and not ends.constant and starts.array is not None and not starts.array.any()
