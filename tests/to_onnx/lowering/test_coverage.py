"""Every op of TensorFlow's that tf2onnx has a handler for converts here too, or is listed with the reason why not."""

from tf2onnx import custom_opsets, handler, onnx_opset  # noqa: F401 - importing them registers the handlers

from tb_onnx_names.program import tf_private
from tb_onnx_names.to_onnx.lowering import through_tf2onnx
from tb_onnx_names.to_onnx.lowering.registry import BY_KIND, HANDLERS

INPUT_PIPELINE = "an input pipeline, which the export cuts off"
AUGMENTATION = "augmentation, which only training needs"
LACKING = {
    "FIFOQueueV2": INPUT_PIPELINE,
    "IteratorGetNext": INPUT_PIPELINE,
    "IteratorV2": INPUT_PIPELINE,
    "QueueDequeueManyV2": INPUT_PIPELINE,
    "QueueDequeueUpToV2": INPUT_PIPELINE,
    "QueueDequeueV2": INPUT_PIPELINE,
    "SampleDistortedBoundingBox": AUGMENTATION,
    "SampleDistortedBoundingBoxV2": AUGMENTATION,
}
ONLY_REFUSED = {"SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2"}
"""Their handler says why they do not convert."""
NEED_NO_HANDLER = {
    "Const": "becomes a constant",
    "NoOp": "has no output, so it is pruned",
    "Placeholder": "is an input",
    "PlaceholderV2": "is an input",
    "PlaceholderWithDefault": "is an input, or its default",
    "StatelessIf": "is read as If",
    "StatelessWhile": "is read as While",
    "HashTableV2": "is read into the Lookup ops that use it",
    "LookupTableFindV2": "is read as Lookup",
    "LookupTableSizeV2": "becomes a constant",
    "RaggedTensorFromVariant": "is rewritten with its loop, before any handler runs",
}


def test_only_input_pipelines_and_augmentation_are_lacking():
    versions = [version for domain in handler.tf_op.get_opsets().values() for version in domain]
    # Its other handlers are for nodes of its own rewriters, for TensorFlow Lite and for tensorflow-text.
    theirs = {name for version in versions for name in version if tf_private.op_definition(name)}
    ours = {*HANDLERS, *(name for _, name in BY_KIND), *through_tf2onnx.OPS} - ONLY_REFUSED
    assert theirs - ours - NEED_NO_HANDLER.keys() == set(LACKING)
