"""The file that is compared. Nothing in it is trusted: not its names, its sizes, its loops or the files it names."""

import math
import os
import re
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnxruntime import InferenceSession

from tb_onnx_names.backend import reading
from tb_onnx_names.backend.definitions import Definitions
from tb_onnx_names.checks import runtime, stopping
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import WrongValues
from tb_onnx_names.comparison import guards
from tb_onnx_names.comparison.flow import flow_of_nodes
from tb_onnx_names.comparison.values import FileValues
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping import onnx_file
from tb_onnx_names.names import Names
from tb_onnx_names.onnx_walk import all_nodes, has_loop, in_order, inputs_of, reads_of
from tb_onnx_names.options import Precision

READABLE = re.compile(r"tensor\((float|float16|double|u?int(8|16|32|64)|bool|string)\)")
"""The types that ONNX Runtime hands over as arrays."""
_PREPARING_WEIGHTS = ("Cast", "DequantizeLinear", "QuantizeLinear", "Transpose", "Identity")
_QUANTIZED = re.compile("QuantizeLinear|DequantizeLinear|QLinear|QGemm|Integer|Quantize|QAttention|MatMulNBits")
_FAILING_NODE = re.compile(r"Name:'(.*?)' Status Message|Node \((.*?)\) Op \(", re.DOTALL)
_MOST_CRASHES = 8


class Crash(NamedTuple):
    """ONNX Runtime's complaint of a node that it cannot run."""

    node: str
    """Empty if the complaint names none of the main graph's."""
    message: str

    @classmethod
    def of(cls, error: Exception, nodes: Sequence[onnx.NodeProto]) -> "Crash":
        names = {node.name for node in nodes}
        quoted = [match[1] or match[2] for match in _FAILING_NODE.finditer(str(error))]
        return cls(next((name for name in quoted if name in names), ""), str(error).strip())


class Subject:
    def __init__(self, path: Path, within: Sequence[str | os.PathLike[str]] | None = None) -> None:
        """`within` are the folders that the file must lie in. Its external data must lie beside it in any case."""
        if within is not None:
            guards.check_place(path, within)
        self.path = path
        self.model = onnx_file.read(path)
        self.data_files = reading.check_and_complete(self.model, path)
        """The other files that held its weights."""
        Definitions(self.model).survey(self.model.graph.node)
        guards.check_extensions(self.model, path)
        self.original_names = _name_nodes(self.model)
        """By each node's name here, which is unique, its name in the file."""
        self.nodes = list(in_order(self.model.graph))
        self.inputs = inputs_of(self.model.graph)
        self.outputs = list(dict.fromkeys(value.name for value in self.model.graph.output))
        self.stored = _stored(self.model.graph)
        self.scalars = _scalars(self.stored)
        self.precision = _precision(self.model, self.stored)
        """The narrowest type that it computes or stores weights in, if that is narrower than float32."""
        self._has_loop = has_loop(self.model)
        self._session, self._load_crash = self._load_tapped(self.nodes)
        self.types = {each.name: each.type for each in (*self._session.get_inputs(), *self._session.get_outputs())}
        """ONNX Runtime's name for each tensor's type."""
        self.flow = flow_of_nodes(self.nodes, [value.name for value in self.inputs], self.types)

    def run(self, feeds: Feeds, stored_sizes: Container[int | None] = ()) -> tuple[FileValues, Crash | None]:
        """Every tensor, node by node as the file is written. After a crash, those that do not depend on that node.

        Stored constants are among them if their number of values is in `stored_sizes`.
        """
        given = dict(feeds)
        for name, tensor in self.stored.items():
            if math.prod(tensor.dims) in stored_sizes and tensor.data_type in (tensor.FLOAT, tensor.DOUBLE):
                given[name] = onnx.numpy_helper.to_array(tensor)
        session, nodes, crash = self._session, self.nodes, self._load_crash
        for _ in range(_MOST_CRASHES):
            try:
                return FileValues({**given, **self._read_all(session, feeds)}, self.nodes, self.scalars), crash
            except runtime.RUNTIME_ERRORS as error:
                failed = self._crash_of(error, nodes, "run")
            crash, nodes = crash or failed, _without(nodes, failed.node)
            session = self._load_tapped(nodes)[0]
        return FileValues(given, self.nodes, self.scalars), crash

    def _read_all(self, session: InferenceSession, feeds: Feeds) -> dict[str, np.ndarray]:
        """ONNX Runtime cannot hand over text that is not UTF-8, such as single bytes. Such tensors are left out."""
        texts = {each.name for each in session.get_outputs() if "string" in each.type}
        for left_out in (set(), texts.difference(self.outputs)):
            with suppress(WrongValues):
                return self.results(session, feeds, left_out)
        return self.results(session, feeds, texts)

    def results(self, session: InferenceSession, feeds: Feeds, but: Container[str] = ()) -> dict[str, np.ndarray]:
        """The session's outputs that are arrays."""
        names = [each.name for each in session.get_outputs() if READABLE.fullmatch(each.type) and each.name not in but]
        if not names:
            return {}
        with runtime.start(session, feeds, names) as job:
            if self._has_loop and not job.ends_within(stopping.PATIENT_SECONDS):
                raise ExportError(
                    f"A loop in '{self.path.name}' still runs after {stopping.PATIENT_SECONDS} seconds, on inputs "
                    "that the model is done with. Correct the file, or give smaller inputs with --sample."
                )
            return job.result()

    def _load_tapped(self, nodes: Sequence[onnx.NodeProto]) -> tuple[InferenceSession, Crash | None]:
        """Shapes that do not fit can show as the file loads. That is a fault in a node, and the rest can still run."""
        crashes: list[Crash] = []
        while True:
            model = self.model if len(nodes) == len(self.nodes) else _with_only(self.model, nodes)
            try:
                return runtime.session(model, self._taps(nodes)), crashes[0] if crashes else None
            except runtime.RUNTIME_ERRORS as error:
                if "ShapeInferenceError" not in str(error) or len(crashes) == _MOST_CRASHES:
                    raise self._refusal(error, "load") from error
                crashes.append(self._crash_of(error, nodes, "load"))
            except UnicodeDecodeError as error:  # The runtime's complaint quotes the damage.
                raise ExportError(
                    f"'{self.path.name}' is damaged: it holds text that is not UTF-8. Copy it again."
                ) from error
            nodes = _without(nodes, crashes[-1].node)

    def _taps(self, nodes: Sequence[onnx.NodeProto]) -> list[str]:
        """All that is computed, but for weights on their way to the node that uses them."""
        weights = set(self.stored)
        taps: list[str] = []
        for node in nodes:
            if node.op_type == "Constant" or (node.op_type in _PREPARING_WEIGHTS and weights.issuperset(node.input)):
                weights.update(node.output)
            else:
                taps += filter(None, node.output)
        return taps

    def _crash_of(self, error: Exception, nodes: Sequence[onnx.NodeProto], doing: str) -> Crash:
        crash = Crash.of(error, nodes)
        if not crash.node:
            raise self._refusal(error, doing) from error
        return crash

    def _refusal(self, error: Exception, doing: str) -> ExportError:
        remedy = "Correct the file, or make it again."
        if "StatelessRandom" in str(error):  # What tf2onnx leaves of a Keras 3 dropout that it cannot convert.
            remedy = "It draws random numbers, so it was probably left in training mode. Make it with training=False."
        return ExportError(f"ONNX Runtime cannot {doing} '{self.path.name}'. {remedy} {str(error).strip()}")

    def check_sizes(self, feeds: Feeds) -> None:
        guards.check_sizes(self.model, self.nodes, self.stored, feeds)


def _name_nodes(model: onnx.ModelProto) -> dict[str, str]:
    """A node with no name, or one that repeats, is named for its type and its place, as in `Conv_12`."""
    nodes = list(all_nodes(model.graph.node))
    counts = Counter(node.name for node in nodes)
    names = Names(counts)
    originals = {}
    for index, node in enumerate(nodes):
        original = node.name
        if not original or counts[original] > 1:
            node.name = names.take(f"{node.op_type}_{index}")
        originals[node.name] = original
    return originals


def _stored(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """The constants of the main graph, by the name that nodes read them under."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.output and node.attribute and node.attribute[0].HasField("t"):
            stored[node.output[0]] = node.attribute[0].t
    return stored


def _scalars(stored: dict[str, onnx.TensorProto]) -> dict[str, float]:
    scalars = {}
    for name, tensor in stored.items():
        if math.prod(tensor.dims) == 1 and tensor.data_type != tensor.STRING:
            with suppress(ValueError, TypeError):  # ONNX Runtime will say what is wrong with it.
                scalars[name] = float(onnx.numpy_helper.to_array(tensor).real.item())
    return scalars


def _precision(model: onnx.ModelProto, stored: dict[str, onnx.TensorProto]) -> Precision | None:
    nodes = list(all_nodes(model.graph.node))
    kinds = onnx.TensorProto
    types = {tensor.data_type for tensor in stored.values()}
    weight_types = {tensor.data_type for tensor in stored.values() if len(tensor.dims) > 1}
    if any(_QUANTIZED.search(node.op_type) for node in nodes) or kinds.INT8 in weight_types:
        return "int8"
    types |= {each.i for node in nodes if node.op_type == "Cast" for each in node.attribute if each.name == "to"}
    types |= {value.type.tensor_type.elem_type for value in model.graph.input}
    return "float16" if types & {kinds.FLOAT16, kinds.BFLOAT16} else None


def _without(nodes: Sequence[onnx.NodeProto], failed: str) -> list[onnx.NodeProto]:
    """The nodes that do not depend on the one named `failed`."""
    kept: list[onnx.NodeProto] = []
    missing: set[str] = set()
    for node in nodes:
        if node.name == failed or not missing.isdisjoint(reads_of(node)):
            missing.update(node.output)
        else:
            kept.append(node)
    return kept


def _with_only(model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> onnx.ModelProto:
    part = onnx.ModelProto()
    part.CopyFrom(model)
    for field in ("node", "output", "value_info"):
        part.graph.ClearField(field)
    part.graph.node.extend(nodes)
    part.graph.output.extend(inputs_of(model.graph)[:1])  # A graph must have an output, even when no node is left.
    return part
