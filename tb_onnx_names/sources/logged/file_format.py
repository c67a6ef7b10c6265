"""The format of a logged model: Programs in `model.json`, and their weights in `weights.bin`. See docs/logging.md.

Every later release must read what `encode` writes, so a change of meaning needs a new `FORMAT` beside this one.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tb_onnx_names.program.program import Program
from tb_onnx_names.runs.logged_models import MODEL_FILE
from tb_onnx_names.sources.logged import program_json, summed_json
from tb_onnx_names.sources.logged.program_json import as_text

FORMAT = 2
"""Format 1 has no `predict`, and no recorded call beside it. Else the two are the same."""
WEIGHTS = "weights.bin"
CHECKSUM_BYTES = 4


class NewerFormat(ValueError):
    pass


@dataclass(frozen=True)
class LoggedModel:
    kind: str
    methods: Mapping[str, Program | None]
    """`call`, after `predict` where that computes something else. None if `predict` could not be traced."""
    shared: Mapping[str, str]
    """For each `Variable` op of `predict` whose variable `call` reads too, the op of `call`."""
    format: int = FORMAT

    @property
    def call(self) -> Program:
        assert self.methods["call"] is not None
        return self.methods["call"]


class Slot(NamedTuple):
    """One variable's place in `weights.bin`."""

    method: str
    op: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def encode(model: LoggedModel) -> bytes:
    document = {"format": FORMAT, "kind": model.kind, **program_json.encode(model.call)}
    if "predict" in model.methods:
        predict = model.methods["predict"]
        document |= {"predict": predict and program_json.encode(predict), "shared": model.shared}
    return summed_json.dumps(document)


def decode(data: bytes) -> LoggedModel:
    """Raises for anything but a well-formed one."""
    document = json.loads(data)
    if document["format"] > FORMAT:
        raise NewerFormat(f"its format is {document['format']}")
    if document["format"] not in (1, FORMAT):
        raise ValueError(f"its format is {document['format']}")
    summed_json.check(document, MODEL_FILE)
    methods: dict[str, Program | None] = {}
    if "predict" in document:
        methods["predict"] = None if document["predict"] is None else program_json.decode(document["predict"])
    methods["call"] = program_json.decode(document)
    shared = {op: as_text(other) for op, other in document.get("shared", {}).items()}
    return LoggedModel(as_text(document["kind"]), methods, shared, document["format"])


def layout(model: LoggedModel) -> Iterator[Slot]:
    """The variables of `call` in the order of its ops, and then those that only `predict` reads."""
    for method in "call", "predict":
        program = model.methods.get(method)
        for op in program.ops if program else ():
            if op.type != "Variable" or (method == "predict" and op.name in model.shared):
                continue
            (tensor,) = op.outputs
            dtype = np.dtype(tensor.dtype.as_numpy_dtype)
            if tensor.shape is None or None in tensor.shape or dtype.hasobject:
                raise ValueError(f"the variable '{op.name}' holds text or has no fixed shape")
            yield Slot(method, op.name, tuple(size or 0 for size in tensor.shape), dtype)
