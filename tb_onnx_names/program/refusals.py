"""What a Program may not hold once it is cut. This is checked before any of it is run."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.program.edit import REFUSAL
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.program.switches import masks_in

MOST_CONSTANT_VALUES = 1 << 31

_UNSAFE = {
    "calls Python": re.compile(r"\w*PyFunc\w*"),
    "reads or writes files": re.compile(
        r"ReadFile|WriteFile|MatchingFiles|ImmutableConst|Save(V2|Slices)?|Restore(V2|Slice)?|MergeV2Checkpoints"
        r"|\w*Reader(V2)?|Reader\w+|InitializeTableFrom\w+|LoadAndRemapMatrix|GenerateVocabRemapping|\w*Dataset\w*"
        r"|CreateSummary\w+Writer|FileSystemSetConfiguration|Debug[A-Z]\w+|PrintV2|DumpTensor|RecordInput|Skipgram"
        r"|DecodeProtoV2|EncodeProto|CalibrationStatisticsSaver|DTensorRestoreV2|DistributedSave"
        r"|FixedUnigramCandidateSampler"
    ),
    "runs code of its own, or reaches other processes": re.compile(
        r"XlaCallModule|RemoteCall|\w*Rpc\w*|_?(Host)?(Send|Recv)|Collective\w+|Abort"
    ),
}


def danger_of(op: Op) -> str | None:
    if op.type == "PrintV2" and not op.attr("output_stream", "").startswith("file:"):
        return None
    return danger_of_type(op.type)


@cache
def danger_of_type(op_type: str) -> str | None:
    """What ops of this type may do besides computing, as the end of a sentence."""
    return next((danger for danger, types in _UNSAFE.items() if types.fullmatch(op_type)), None)


def refuse_unsafe(ops: Iterable[Op]) -> None:
    names: dict[tuple[str, str], list[str]] = {}
    for op in walk(ops):
        if danger := danger_of(op):
            names.setdefault((op.type, danger), []).append(op.name)
    found = [f"{listed(same, 3)} ({op_type}) {danger}" for (op_type, danger), same in names.items()]
    if found:
        raise ExportError(
            f"The graph cannot be exported, and none of it was run: {'; '.join(found)}. An ONNX model only computes. "
            "Cut the graph around that with --input and --output, or take it out of the model."
        )


def refuse_dropout(ops: Sequence[Op]) -> None:
    if masks := masks_in(ops):
        where = dict.fromkeys(mask.op.scope or mask.op.name for mask in masks)
        raise ExportError(
            f"Dropout is on in {listed(where)}, so this graph computes training, not inference. Log or save it with "
            "training=False, or with a rate that defaults to 0. Or cut before the dropout with --output."
        )


def refuse_marked(ops: Sequence[Op]) -> None:
    values = 0
    for op in walk(ops):
        if REFUSAL in op.attrs:
            raise ExportError(op.attr(REFUSAL))
        # A constant that repeats one value takes a few bytes in a file, whatever its shape.
        values += math.prod(size or 0 for size in op.outputs[0].shape or ()) if op.type == "Const" else 0
        if values > MOST_CONSTANT_VALUES:
            raise ExportError(
                f"With '{op.name}', the graph's constants hold more than {MOST_CONSTANT_VALUES:,} values. "
                "Keep large tensors in variables."
            )
