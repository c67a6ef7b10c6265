"""A prepared model: its TensorFlow graph, and the ways to run and save it."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from onnx.backend.base import BackendRep, namedtupledict

from tb_onnx_names.backend import ports
from tb_onnx_names.backend.conversion import Converted, first_line
from tb_onnx_names.backend.folders import check_saved_model_folder, staged_folders
from tb_onnx_names.backend.mapping import build_mapping
from tb_onnx_names.backend.saving import write_saved_model
from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping import schema
from tb_onnx_names.onnx_walk import inputs_of


class TensorDict(Mapping[str, tf.Tensor]):
    """Makes each tensor when it is asked for, so that the graph holds no Transpose that nobody reads."""

    def __init__(self, converted: Converted) -> None:
        self._converted = converted

    def __getitem__(self, name: str) -> tf.Tensor:
        return self._converted.tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._converted.values

    def __iter__(self) -> Iterator[str]:
        return iter(self._converted.values)

    def __len__(self) -> int:
        return len(self._converted.values)


class TensorflowRep(BackendRep):
    def __init__(self, converted: Converted, on_gpu: bool) -> None:
        self.converted = converted
        self.graph: tf.Graph = converted.graph
        self._declared = inputs_of(converted.model.graph)
        self.inputs = [info.name for info in self._declared]
        self.outputs = [info.name for info in converted.model.graph.output]
        self.tensor_dict = TensorDict(converted)
        """From each ONNX tensor of the main graph to its TensorFlow tensor, in ONNX's layout."""
        self._on_gpu = on_gpu
        self._result = namedtupledict("Outputs", self.outputs)

    @functools.cached_property
    def mapping(self) -> schema.ModelMapping:
        """Which ops stand for which nodes, in the form of an export's mapping."""
        return build_mapping(self.converted)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict by input name, a list in the order of `inputs`, or one array. Gives a named tuple."""
        return self._result(*self.fetch(self.outputs, inputs))

    def fetch(self, names: Sequence[str], inputs: Any) -> list[Any]:
        """Computes any tensors of the main graph, by their ONNX names."""
        values = self.converted.values
        if unknown := [name for name in names if name not in values]:
            raise ExportError(f"The model's main graph has no tensor {listed(unknown)}.")
        given = self._by_name(inputs)
        feeds = {
            values[each.name].data: ports.to_feed(given[each.name], each, values[each.name]) for each in self._declared
        }
        try:
            fetched = self._session.run([self.tensor_dict[name] for name in names], feeds)
        except tf.errors.OpError as error:
            raise ExportError(self.describe_failure(error)) from error
        return [ports.from_fetch(array, values[name]) for name, array in zip(names, fetched, strict=True)]

    def export_graph(self, path: str | os.PathLike[str]) -> None:
        """Writes a SavedModel whose signature `serving_default` has the ONNX names."""
        target = Path(path).expanduser()
        check_saved_model_folder(target)
        with staged_folders() as stage:
            write_saved_model(self.converted, self.mapping, stage(target))

    def stop(self) -> None:
        """Ends what other threads are running. The next run starts a new session."""
        self._session.close()
        del self._session

    @functools.cached_property
    def _session(self) -> tf.compat.v1.Session:
        """A session runs a graph whether eager execution is on or off, and compiles it once."""
        config = tf.compat.v1.ConfigProto(
            allow_soft_placement=True,
            device_count={} if self._on_gpu else {"GPU": 0},
            intra_op_parallelism_threads=tf.config.threading.get_intra_op_parallelism_threads(),
            inter_op_parallelism_threads=tf.config.threading.get_inter_op_parallelism_threads(),
        )
        # Each round of the optimizer copies the weights many times, and a second one makes no run faster.
        config.graph_options.rewrite_options.meta_optimizer_iterations = 1
        return tf.compat.v1.Session(graph=self.graph, config=config)

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        expected = f"The model takes {listed(self.inputs) or 'no input'}."
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [] if inputs is None else [inputs]
            if len(arrays) > len(self.inputs):
                raise ExportError(f"{len(arrays)} inputs were given: a list holds one array to an input. {expected}")
            inputs = dict(zip(self.inputs, arrays, strict=False))
        if unknown := [name for name in inputs if name not in self.inputs]:
            raise ExportError(f"There is no input {listed(unknown)}. {expected}")
        if missing := [name for name in self.inputs if name not in inputs]:
            raise ExportError(f"Input {listed(missing)} is missing. {expected}")
        return inputs

    def describe_failure(self, error: tf.errors.OpError) -> str:
        # TensorFlow puts the stack of the op's creation before its own message.
        message = error.message.partition("\n\nOriginal stack trace")[0]
        is_preamble = re.compile(r"\s|$|Graph exec|Detected at|Node:").match
        lines = [line for line in message.splitlines() if not is_preamble(line)]
        reason = first_line(ValueError(lines[0] if lines else message))
        op_names = re.findall(r"\{\{node ([^}]+)\}\}", message)
        makers = {op.name: site for op, site in self.converted.lineage.ops().items()}
        for parts in (name.split("/") for name in op_names):
            # An op of a subgraph is named below the op that holds it.
            for start in range(len(parts)):
                if site := makers.get("/".join(parts[start:])):
                    return f"Node '{site.name}' ({site.proto.op_type}) failed in TensorFlow: {reason}."
        return f"The model failed in TensorFlow, at {listed(op_names[:1]) or 'its start'}: {reason}."
