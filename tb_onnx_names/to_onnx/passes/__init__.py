"""Rewrites of the ONNX graph, one to a file. None reads a weight's value, so the result fits any checkpoint.

A pass is a function of one node, called for each node in order. It may replace that node and those before it. It does
so last, when all its new nodes are made. So a pass that gives up with `Unsupported` leaves only unread nodes behind.
"""

import contextlib
from collections.abc import Callable

from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Unsupported, nodes_of
from tb_onnx_names.to_onnx.ir.edit import discard_unread
from tb_onnx_names.to_onnx.passes.activations import fuse_activation
from tb_onnx_names.to_onnx.passes.affine import fold_affine
from tb_onnx_names.to_onnx.passes.draws import keep_draws_apart
from tb_onnx_names.to_onnx.passes.flattening import flatten_untransposed
from tb_onnx_names.to_onnx.passes.global_pools import use_global_pool
from tb_onnx_names.to_onnx.passes.layer_norm import fuse_layer_norm
from tb_onnx_names.to_onnx.passes.layout import sink_transposes
from tb_onnx_names.to_onnx.passes.no_ops import drop_no_op
from tb_onnx_names.to_onnx.passes.padding import fuse_padding, keep_padding
from tb_onnx_names.to_onnx.passes.prelu import use_prelu
from tb_onnx_names.to_onnx.passes.quantized_captures import copy_quantized_captures
from tb_onnx_names.to_onnx.passes.quantized_weights import arrange_quantized_weights
from tb_onnx_names.to_onnx.passes.reshapes import merge_reshapes
from tb_onnx_names.to_onnx.passes.rms_norm import fuse_rms_norm
from tb_onnx_names.to_onnx.passes.sizes import simplify_sizes
from tb_onnx_names.to_onnx.passes.stacked_picks import gather_stacked_picks
from tb_onnx_names.to_onnx.passes.tables import gather_from_tables
from tb_onnx_names.to_onnx.passes.tensordot import collapse_tensordot
from tb_onnx_names.to_onnx.passes.tied_weights import find_tied, store_tied_once
from tb_onnx_names.to_onnx.passes.upsampling import use_resize

PASSES: list[Callable[[Draft, Node], object]] = [
    drop_no_op,
    simplify_sizes,
    arrange_quantized_weights,
    collapse_tensordot,
    fuse_layer_norm,
    fuse_rms_norm,
    fuse_activation,
    use_prelu,
    use_resize,
    gather_stacked_picks,
    sink_transposes,
    flatten_untransposed,
    fold_affine,
    fuse_padding,
    keep_padding,
    use_global_pool,
    merge_reshapes,
]
WHOLE_GRAPH_STEPS: list[Callable[[Draft], None]] = [
    discard_unread,
    gather_from_tables,
    store_tied_once,
    copy_quantized_captures,
    keep_draws_apart,
]
"""They follow the passes, and are called once each."""


def optimize(draft: Draft, after_each: Callable[[Draft], None] = lambda draft: None) -> None:
    """`after_each` is shown the draft after every pass. Tests check it there."""
    draft.tied = find_tied(draft)
    for rewrite in PASSES:
        for node in nodes_of(draft.graph):
            if node.graph is not None:
                with contextlib.suppress(Unsupported):  # It needs a rank that is unknown, or a type that ONNX bars.
                    rewrite(draft, node)
        after_each(draft)
    for step in WHOLE_GRAPH_STEPS:
        step(draft)
        after_each(draft)
