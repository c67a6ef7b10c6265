"""The reference of a logged model: generated inputs, and what the live model gave for them when it was logged."""

import base64
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from tb_onnx_names.checks.compare import compare
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.errors import ExportError
from tb_onnx_names.program import execute, same_draws
from tb_onnx_names.program.draws import has_draws
from tb_onnx_names.program.examples import examples
from tb_onnx_names.program.program import NoReference, Program, Reference, Tensors, excerpt, walk
from tb_onnx_names.program.refusals import danger_of
from tb_onnx_names.sources.keras import live
from tb_onnx_names.sources.keras.structures import Nest
from tb_onnx_names.sources.keras.trace import Traced
from tb_onnx_names.sources.logged import summed_json

FILE = "reference.json"
_MOST_VALUES = 1 << 24
"""In the inputs and outputs of a recorded call, together."""
_MOST_OFFERS = 40


def encode(code: Callable[..., Nest], methods: Mapping[str, Traced | None]) -> bytes:
    """Calls the live model once for each method. Where that fails, the reason is stored instead."""
    document: dict[str, object] = {}
    for method, traced in methods.items():
        try:
            document[method] = traced and _recorded(code, traced)
        except (NoReference, ExportError) as reason:
            document[method] = {"none": str(reason)}
    return summed_json.dumps(document)


def decode(data: bytes, method: str, program: Program) -> Reference | str:
    """Raises for anything but a well-formed record."""
    document = json.loads(data)
    summed_json.check(document, FILE)
    record = document[method]
    if "none" in record:
        return f"No call could be recorded when the model was logged. {record['none']}"
    inputs = {port.tensor.name: _array(record["inputs"][port.tensor.name]) for port in program.inputs}
    outputs = [_array(each) for each in record["outputs"]]
    inner = {name: _array(each) for name, each in record["inner"].items()}
    return Reference(
        "a call of the live model, recorded when it was logged",
        program,
        outputs=lambda feeds: outputs,
        inner=lambda feeds: inner,
        recorded_inputs=inputs,
        with_same_draws=(lambda feeds: outputs) if record.get("same_draws") else None,
    )


def _recorded(code: Callable[..., Nest], traced: Traced) -> dict[str, object]:
    """Numbers show more than NaN does, so inputs that give only numbers are looked for first."""
    if danger := next(filter(None, map(danger_of, walk(traced.program.ops))), None):
        raise NoReference(f"The model {danger}.")
    reference, records, complaints = live.reference_to(code, traced), [], []
    for feeds in islice(examples(traced.program), _MOST_OFFERS):
        if _size(feeds.values()) > _MOST_VALUES or not _ends(traced, feeds):
            continue
        try:
            outputs, inner = reference.everything(feeds, excerpt)
        except NoReference as complaint:
            complaints.append(str(complaint))
            continue
        if _size([*feeds.values(), *outputs]) > _MOST_VALUES:
            raise NoReference(f"Its inputs and outputs would hold more than {_MOST_VALUES:,} values.")
        records.append((feeds, outputs, inner))
        if len(records) > 1 or not any(each.dtype.kind == "f" and np.isnan(each).any() for each in outputs):
            break
    if not records:
        raise NoReference(complaints[0] if complaints else "No inputs could be made that the model takes.")
    feeds, outputs, inner = records[-1]
    record: dict[str, object] = {}
    with suppress(NoReference):
        if has_draws(traced.program.ops):
            outputs = reference.with_same_draws(feeds)
            record["same_draws"] = True
        # A few functions compute something else eagerly than in `fit`. The model's own trace then says what it does.
        elif not _program_gives(traced, feeds, outputs):
            outputs = reference.traced_outputs(feeds)
    return record | {
        "inputs": {name: _text(values) for name, values in feeds.items()},
        "outputs": [_text(values) for values in outputs],
        "inner": {name: _text(values) for name, values in inner.items()},
    }


def _ends(traced: Traced, feeds: Tensors) -> bool:
    """Nothing could stop a loop in the model's own code. One in the Program is stopped, so that goes first."""
    if not any(op.type == "While" for op in walk(traced.program.ops)):
        return True
    with suppress(tf.errors.OpError, Rejected):
        execute.run(traced.program, feeds, live.weights_of(traced), [])
        if has_draws(traced.program.ops):  # A loop that draws until it is content may never be with fixed draws.
            execute.run(same_draws.in_program(traced.program), feeds, live.weights_of(traced), [])
        return True
    return False


def _program_gives(traced: Traced, feeds: Tensors, outputs: list[np.ndarray]) -> bool:
    names = [port.tensor.name for port in traced.program.outputs]
    with suppress(tf.errors.OpError, Rejected, ExportError):
        ours = execute.run(traced.program, feeds, live.weights_of(traced), names)
        return all(compare(got, want)["status"] == "passed" for got, want in zip(ours, outputs, strict=False))
    return False


def _size(arrays: Iterable[np.ndarray]) -> int:
    return sum(array.size for array in arrays)


def _text(array: np.ndarray) -> str:
    return base64.b64encode(tf.make_tensor_proto(array).SerializeToString()).decode()


def _array(text: str) -> np.ndarray:
    proto = TensorProto.FromString(base64.b64decode(text))
    # A few bytes can declare any shape.
    if tf.TensorShape(proto.tensor_shape).num_elements() > _MOST_VALUES:
        raise ValueError(f"its {FILE} holds more than {_MOST_VALUES:,} values")
    return tf.make_ndarray(proto)
