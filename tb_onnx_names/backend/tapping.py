"""Reads a model's inner tensors in both runtimes, a portion at a time, so that memory stays bounded."""

import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper
from onnxruntime import InferenceSession

from tb_onnx_names.backend import ports
from tb_onnx_names.backend.conversion import ops_behind
from tb_onnx_names.backend.representation import TensorflowRep
from tb_onnx_names.backend.values import ImportedValue
from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.sensitivity import Nudge
from tb_onnx_names.checks.stopping import Job, Overrun
from tb_onnx_names.checks.trials import Endless, Rejected
from tb_onnx_names.errors import ExportError, VerificationError
from tb_onnx_names.names import Names
from tb_onnx_names.onnx_walk import has_loop, reads_of

PORTION_BYTES = 1 << 30

Pair = tuple[str, Any, Any]
"""A tensor's name, TensorFlow's value and ONNX Runtime's."""


class Tapper:
    def __init__(self, rep: TensorflowRep) -> None:
        self._rep, self._values, self._model = rep, rep.converted.values, rep.converted.model
        # An output that nothing reads may be left undefined, as the mask of an old Dropout is.
        read = {*rep.outputs, *(name for site in rep.converted.sites for name in reads_of(site.proto))}
        made = (name for site in rep.converted.sites for name in site.proto.output if name in read)
        computed = [name for name in made if self._values[name].constant is None]
        self.names = [name for name in computed if self.can_exchange(self._values[name])]
        """The computed tensors that ONNX Runtime can hand over, in order."""
        unique = Names(self._values).take
        self._size_names = {name: unique(f"size of {name}") for name in self.names}
        measuring = onnx.ModelProto()
        measuring.CopyFrom(self._model)
        measuring.graph.node.extend(helper.make_node("Size", [name], [size]) for name, size in self._size_names.items())
        self._measuring = _session(measuring, list(self._size_names.values()))

    def measure(self, feeds: Feeds, seconds: float) -> tuple[dict[str, Any], dict[str, int]]:
        """ONNX Runtime's outputs, and the bytes of each of `names`. Loops get `seconds` to end."""
        results = self._run_original(self._measuring, feeds, None, seconds)
        sizes = {name: int(results[size]) * self._values[name].dtype.size for name, size in self._size_names.items()}
        return {name: results[name] for name in self._rep.outputs}, sizes

    def end_to_end(self, feeds: Feeds, names: list[str]) -> Iterator[Pair]:
        """Both runtimes run from the inputs."""
        want = runtime.run(_session(self._model, names), feeds, names)
        yield from zip(names, self.fetch(names, feeds), want.values(), strict=True)

    def fetch(self, names: Sequence[str], feeds: Feeds) -> list[Any]:
        """TensorFlow's values."""
        try:
            with Job(lambda: self._rep.fetch(names, feeds), self._rep.stop) as job:
                return job.result()
        except Overrun as error:
            raise VerificationError(f"The model ends in ONNX Runtime, but in TensorFlow {error}.") from error

    def nudged(self, feeds: Feeds, seconds: float, nudge: Nudge, names: Collection[str]) -> dict[str, Any]:
        """ONNX Runtime's values with the inputs and the weights nudged. A model of tokens has only the weights."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for tensor in model.graph.initializer:
            if tensor.data_type in (tensor.FLOAT16, tensor.FLOAT, tensor.DOUBLE):
                tensor.CopyFrom(numpy_helper.from_array(nudge(numpy_helper.to_array(tensor)), tensor.name))
        moved = {name: nudge(array) for name, array in feeds.items()}
        return self._run_original(_session(model, list(names)), moved, list(names), seconds)

    def _run_original(
        self, session: InferenceSession, feeds: Feeds, names: list[str] | None, seconds: float
    ) -> dict[str, Any]:
        try:
            with runtime.start(session, feeds, names) as job:
                if has_loop(self._model) and not job.ends_within(seconds):
                    raise Endless(f"A loop still runs in ONNX Runtime after {seconds} seconds.")
                return job.result()
        except runtime.RUNTIME_ERRORS as error:
            raise Rejected(f"ONNX Runtime says: {str(error).strip()}") from error

    def node_by_node(self, feeds: Feeds, sizes: dict[str, int]) -> Iterator[Pair]:
        """Runs the same ops, with each node reading ONNX Runtime's values, so that no difference is passed on."""
        graph, given, results = self._cut
        for names in portions(sizes):
            fetches = [results[name] for name in names]
            read = [given[op] for op in ops_behind(fetches) if op in given]
            tapped = list(dict.fromkeys([*names, *(name for name, _ in read if name not in feeds)]))
            want = runtime.run(_session(self._model, tapped), feeds, tapped) | feeds
            arrays = {
                tensor: want[name].transpose(self._values[name].order or range(want[name].ndim))
                for name, tensor in read
            }
            try:
                session = tf.compat.v1.Session(graph=graph)
                with session, Job(functools.partial(session.run, fetches, arrays), session.close) as job:
                    fetched = job.result()
            except Overrun as error:
                raise VerificationError(f"On ONNX Runtime's values, the model does not end: {error}.") from error
            except tf.errors.OpError as error:
                raise VerificationError(f"On ONNX Runtime's values: {self._rep.describe_failure(error)}") from error
            for name, array in zip(names, fetched, strict=True):
                value = self._values[name]
                got = ports.from_fetch(array, value)
                yield name, got.transpose(np.argsort(value.order)) if value.order else got, want[name]

    @functools.cached_property
    def _cut(self) -> tuple[tf.Graph, dict[tf.Operation, tuple[str, tf.Tensor]], dict[str, tf.Tensor]]:
        """A copy of the graph in which nodes read placeholders, the ONNX tensor for each, and the nodes' results."""
        firsts = {self._values[name].data.name: name for name in reversed([*self._rep.inputs, *self.names])}
        with tf.Graph().as_default() as graph:
            given = {
                held: tf.compat.v1.placeholder(self._values[name].dtype, name="given") for held, name in firsts.items()
            }
            tf.graph_util.import_graph_def(self._rep.graph.as_graph_def(), given, name="checked")
        results = {}
        for name in self.names:
            held = self._values[name].data.name
            is_input = firsts[held] in self._rep.inputs
            results[name] = given[held] if is_input else graph.get_tensor_by_name(f"checked/{held}")
        return graph, {tensor.op: (firsts[held], tensor) for held, tensor in given.items()}, results

    @staticmethod
    def can_exchange(value: ImportedValue) -> bool:
        """Whether ONNX Runtime takes and gives its type as an array."""
        return not value.contents and not value.narrow and value.dtype != tf.bfloat16


def portions(sizes: dict[str, int]) -> list[list[str]]:
    """The names, in groups that fit in memory."""
    groups: list[list[str]] = []
    room = -1
    for name, size in sizes.items():
        if size > room:
            groups.append([])
            room = PORTION_BYTES
        groups[-1].append(name)
        room -= size
    return groups


def _session(model: onnx.ModelProto, taps: Sequence[str]) -> InferenceSession:
    try:
        return runtime.session(model, taps)
    except runtime.RUNTIME_ERRORS as error:
        raise ExportError(
            f"ONNX Runtime cannot load the model to verify it: {str(error).strip()}\n"
            "Correct the model, or skip the check with --no-verify."
        ) from error
