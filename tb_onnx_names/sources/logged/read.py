"""What `log_model` and `Callback` wrote: a model that was traced where its code was, and needs none of it here."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Op, Program, Weights, walk
from tb_onnx_names.program.refusals import refuse_unsafe
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.lazy_weights import FilePart, LazyWeights, StoredArray
from tb_onnx_names.sources.logged import file_format
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.seeded import seeded_weights


def load(stored: Stored, options: Options, weights: bool, memory: Memory) -> Loaded:
    assert stored.checkpoint is not None
    folder, label = Path(stored.checkpoint.path), stored.checkpoint.label
    reads = weights and not options.untrained
    try:
        data = (folder / file_format.MODEL).read_bytes()
        program, kind = memory.model(data, lambda: file_format.decode(data))
        values = _weights(program, folder / file_format.WEIGHTS, label) if reads else {}
    except file_format.NewerFormat as error:
        raise ExportError(f"'{label}' was logged by a newer release: {error}. Upgrade tb-onnx-names.") from error
    except Exception as error:  # JSON of another shape fails in a dozen ways.
        cause = error if type(error) is ValueError else "it is cut short or corrupt"
        raise ExportError(
            f"The logged model '{label}' cannot be read: {cause}. Log it again, or choose another step with --weights."
        ) from error
    refuse_unsafe(_in_definitions(program.ops))
    source = Source(kind=f"Logged {kind}", checkpoint=label if reads else None, untrained=options.untrained)
    return Loaded(program, seeded_weights(program) if weights and options.untrained else values, source)


def _weights(program: Program, path: Path, label: str) -> Weights:
    with path.open("rb") as file:
        window = FilePart(file, label)
    arrays, offset = {}, 0
    for op, shape, dtype, size in file_format.layout(program):
        arrays[op] = partial(np.asarray, StoredArray(shape, dtype, window, offset))
        offset += size
    if window.size != offset + file_format.CHECKSUM_BYTES:
        raise ValueError(f"its {path.name} has {window.size:,} bytes, where the model needs {offset:,} and a checksum")
    window.seek(offset)
    if window.checksum(offset) != int.from_bytes(window.readall(), "little"):
        raise ValueError(f"its {path.name} does not match its checksum")
    return LazyWeights(arrays)


def _in_definitions(ops: Iterable[Op]) -> Iterator[Op]:
    for op in walk(ops):
        if op.definition:
            yield from op.definition().ops
            yield from _in_definitions(op.definition().ops)
