"""What `log_model` and `Callback` wrote: a model that was traced where its code was, and needs none of it here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Op, Program, Weights, walk
from tb_onnx_names.program.refusals import refuse_unsafe
from tb_onnx_names.runs.logged_models import MODEL_FILE
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.keras.methods import method_choice, note_signatures
from tb_onnx_names.sources.lazy_weights import FilePart, LazyWeights, StoredArray
from tb_onnx_names.sources.logged import file_format, recorded_call
from tb_onnx_names.sources.logged.file_format import LoggedModel
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.read_errors import raise_unless_damage
from tb_onnx_names.sources.seeded import seeded_weights


def load(stored: Stored, options: Options, weights: bool, memory: Memory) -> Loaded:
    assert stored.checkpoint is not None
    folder, label = Path(stored.checkpoint.path), stored.checkpoint.label
    with _reading(label):
        data = (folder / MODEL_FILE).read_bytes()
        model = memory.model(data, lambda: file_format.decode(data))
    method, program = _chosen(model, options.signature)
    refuse_unsafe(_in_definitions(program.ops))
    source = Source(kind=f"Logged {model.kind}", checkpoint=None, untrained=options.untrained)
    if len(model.methods) > 1:
        note_signatures(source, method, _offered(model))
    if not weights or options.untrained:
        return Loaded(program, seeded_weights(program) if weights else {}, source)
    source["checkpoint"] = label
    with _reading(label):
        values = _weights(model, method, folder / file_format.WEIGHTS, label)
        if model.format == 1 or not options.verify:
            return Loaded(program, values, source, "The model was logged in format 1, which records no call of it.")
        reference = recorded_call.decode((folder / recorded_call.FILE).read_bytes(), method, program)
    return Loaded(program, values, source, reference)


def _offered(model: LoggedModel) -> list[str]:
    return [method for method, program in model.methods.items() if program]


def _chosen(model: LoggedModel, wanted: str | None) -> tuple[str, Program]:
    name, predict = model.call.name, model.methods.get("predict")
    if wanted is not None and wanted not in _offered(model):
        raise ExportError(
            f"'{name}' has no signature '{wanted}'. Choose from {listed(_offered(model))} with --signature, or log "
            "that part of the model with tb_onnx_names.log_model."
        )
    if wanted is None and len(model.methods) > 1:
        raise method_choice(name, "predict" if predict else None, "call")
    return ("predict", predict) if wanted == "predict" and predict else ("call", model.call)


def _weights(model: LoggedModel, method: str, path: Path, label: str) -> Weights:
    with path.open("rb") as file:
        window = FilePart(file, label)
    arrays: dict[str, dict[str, Callable[[], np.ndarray]]] = {"call": {}, "predict": {}}
    offset = 0
    for slot in file_format.layout(model):
        arrays[slot.method][slot.op] = partial(np.asarray, StoredArray(slot.shape, slot.dtype, window, offset))
        offset += slot.size
    if window.size != offset + file_format.CHECKSUM_BYTES:
        raise ValueError(f"its {path.name} has {window.size:,} bytes, where the model needs {offset:,} and a checksum")
    window.seek(offset)
    if window.checksum(offset) != int.from_bytes(window.readall(), "little"):
        raise ValueError(f"its {path.name} does not match its checksum")
    arrays["predict"] |= {op: arrays["call"][other] for op, other in model.shared.items()}
    return LazyWeights(arrays[method])


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except file_format.NewerFormat as error:
        raise ExportError(f"'{label}' was logged by a newer release: {error}. Upgrade tb-onnx-names.") from error
    except Exception as error:  # JSON of another shape fails in a dozen ways.
        raise_unless_damage(error, label)
        cause = error if type(error) is ValueError else "it is cut short or corrupt"
        raise ExportError(
            f"The logged model '{label}' cannot be read: {cause}. Log it again, or choose another step with --weights."
        ) from error


def _in_definitions(ops: Iterable[Op]) -> Iterator[Op]:
    """The ops inside composites. A logged model brings its own definitions, so they are checked like any other op."""
    for op in walk(ops):
        if op.definition:
            yield from op.definition().ops
            yield from _in_definitions(op.definition().ops)
