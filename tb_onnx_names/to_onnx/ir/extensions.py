"""The nodes of onnxruntime-extensions that a file may hold. ONNX has no schemas for them.

Its other nodes are left alone: `StringToHashBucketFast` and `StringToHashBucket` give other buckets than TensorFlow's
ops of those names, and `StringLower` changes some letters beyond ASCII but not all.
"""

from tb_onnx_names.checks.runtime import EXTENSIONS_DOMAIN

DOMAIN = EXTENSIONS_DOMAIN
OPSET = 1
INPUTS = {
    "StringJoin": ("text", "separator", "axis"),
    "StringLength": ("text",),
    "StringRegexReplace": ("text", "pattern", "rewrite"),
    "StringRegexSplitWithOffsets": ("text", "pattern", "kept_pattern"),
}
"""The names of each node's inputs. No standard node has one of these types."""
