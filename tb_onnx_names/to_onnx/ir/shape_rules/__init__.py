"""How each type of node makes the shapes of its outputs from those of its inputs.

A rule returns one shape for each output. It may leave out what the draft already knows, which is every fixed size: a
size that is None, a shape that is None and an output with no shape all get new symbols where they are free.
"""

from tb_onnx_names.to_onnx.ir.shape_rules import arithmetic, indexing, layers, reshaping  # noqa: F401 - registers them
