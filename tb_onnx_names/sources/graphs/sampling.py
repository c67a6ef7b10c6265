"""Tells the random numbers that a stored graph draws at inference from those that it draws for training."""

import re
from collections.abc import Sequence

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.program.draws import DRAWS, drawn_seed
from tb_onnx_names.program.edit import names_beside, op_of, refused, rewritten, upstream
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.program.refusals import refuse_dropout
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.training import is_training

_SEED = "seed_generator_state"
"""The name of the variable in a Keras 3 `SeedGenerator`, which changes each time that it is read."""
_AUGMENTING = re.compile(r"(^|/)(random_\w+|rand_augment|aug_mix|cut_mix|mix_up)(_\d+)?$")
_LAYER_OPS = re.compile(r"\w*(MatMul|Conv|Einsum)\w*|ResourceGather")


def refuse_training_draws(graph: StoredGraph, ops: Sequence[Op]) -> None:
    """`ops` are those that are left once the graph's switches are set to inference."""
    if graph.is_served:
        return
    refuse_dropout(ops)
    where = dict.fromkeys(op.scope or op.name for op in walk(ops) if op.type in DRAWS)
    if where and graph.is_function and is_training(graph.ops):
        raise ExportError(
            f"The graph is a step of training, and draws random numbers in {listed(where)}. Those may be noise or "
            "augmentation. Log or save the model for inference, or cut around them with --input and --output."
        )


def with_drawn_seeds(graph: StoredGraph, part: Sequence[Op]) -> tuple[Op, ...]:
    """Each read of a Keras seed generator becomes a draw, or is refused if it serves augmentation."""
    reads = {
        op.name: op
        for holder in graph.variables
        if _SEED in graph.variable_names.get(holder, holder)
        for op in graph.uses.get(holder, ())
        if op.type == "ReadVariableOp"
    }
    if not reads:
        return tuple(part)
    scopes = dict.fromkeys(reads[op.name].scope for op in walk(part) if op.name in reads)
    augmenting = [scope for scope in scopes if _augments(graph, scope)]
    refusal = _augmentation_refusal(graph, augmenting) if augmenting else ""
    holders = {op_of(graph.origin[op.inputs[0]]) for op in reads.values() if op.scope in augmenting}
    names = names_beside(graph.ops)

    def changed(op: Op) -> list[Op]:
        if op.name in holders:
            return [refused(op, refusal)]
        if op.name in reads and reads[op.name].scope not in augmenting:
            return drawn_seed(op, [2], names)
        return [op]

    return rewritten(part, changed)


def _augments(graph: StoredGraph, scope: str) -> bool:
    """Keras 3 saves augmentation layers in training mode, and a graph does not say of which class a layer is.

    So a layer counts as one if it has such a name, or if it reads images that no layer with weights has worked on.
    """
    if _AUGMENTING.search(scope):
        return True
    read = _read_by_scope(graph, scope)
    reads_images = any(len(graph.tensor(name).shape or ()) >= 3 for name in read)
    return reads_images and not any(_LAYER_OPS.fullmatch(op.type) for op in upstream(graph.made_by, read))


def _read_by_scope(graph: StoredGraph, scope: str) -> list[str]:
    return [name for op in graph.ops if op.scope == scope for name in op.inputs]


def _augmentation_refusal(graph: StoredGraph, scopes: Sequence[str]) -> str:
    followed = set()
    for scope in scopes:
        followed |= {op.scope for op in upstream(graph.made_by, _read_by_scope(graph, scope))} - {scope}
    last = [scope for scope in scopes if scope not in followed] or scopes
    cut = " ".join(f"--input {scope}" for scope in last)
    return (
        f"The graph draws random numbers in {listed(scopes)}, which looks like augmentation that was saved in training "
        "mode. Export the model from its .keras file. Or save it with a keras.export.ExportArchive endpoint that "
        f"passes training=False. Or start the export after it with {cut}."
    )
