"""ONNX Runtime, as verification uses it."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as _state

from tb_onnx_names.checks.stopping import Job, Overrun
from tb_onnx_names.checks.trials import WrongValues
from tb_onnx_names.errors import ExportError
from tb_onnx_names.onnx_walk import stored_tensors

_OWN_ERRORS = [each for each in vars(_state).values() if isinstance(each, type) and issubclass(each, Exception)]
RUNTIME_ERRORS: tuple[type[Exception], ...] = (*_OWN_ERRORS, Overrun)
"""What loading and running a model raise. ONNX Runtime's errors share no base class but Exception."""

EXTENSIONS_DOMAIN = "ai.onnx.contrib"
"""That of the nodes of onnxruntime-extensions."""

_TAKES_A_FOLDER = tuple(map(int, ort.__version__.split(".")[:2])) >= (1, 21)
"""Whether it can be told where the external data of a model in memory is. Newer releases refuse whole paths."""


def session(
    model: onnx.ModelProto | str | os.PathLike[str],
    taps: Iterable[str] = (),
    folder: str | os.PathLike[str] | None = None,
    *,
    arena: bool = False,
) -> ort.InferenceSession:
    """A file is loaded as a user would load it. A model is run node by node just as it is written, with the tensors
    `taps` as further outputs and its external data in `folder`.

    An `arena` keeps all the memory that one run needed, which makes further runs faster.
    """
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = arena
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # TensorFlow runs next, on the same cores.
    if not isinstance(model, onnx.ModelProto):
        return load(os.fspath(model), options)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    if folder is not None and not _TAKES_A_FOLDER:
        model = _with_whole_paths(model, folder)
    elif folder is not None:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.fspath(folder))
    return load(with_taps(model, taps), options)


def with_taps(model: onnx.ModelProto, taps: Iterable[str]) -> bytes:
    """The model's bytes, with these tensors as further outputs."""
    outputs = {value.name for value in model.graph.output}
    extra = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(taps) if name not in outputs]
    # Concatenated messages merge, which spares a copy of the model.
    return model.SerializeToString() + onnx.ModelProto(graph=onnx.GraphProto(output=extra)).SerializeToString()


def load(model: str | bytes, options: ort.SessionOptions) -> ort.InferenceSession:
    """A session for a file's path or its bytes, with onnxruntime-extensions if the model has nodes of theirs.

    The runtime's complaint tells that. To look for ourselves, we would have to read every file a second time.
    """
    try:
        return ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    except _state.Fail as error:
        if f"{EXTENSIONS_DOMAIN}:" not in str(error):
            raise
    options.register_custom_ops_library(extensions_library())
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"])


def extensions_library() -> str:
    """The path of the library that holds the kernels of onnxruntime-extensions."""
    try:
        import onnxruntime_extensions
    except ImportError as error:
        raise ExportError(
            f"The model's text nodes need the package onnxruntime-extensions, which cannot be imported ({error}). "
            "Install it with: pip install onnxruntime-extensions"
        ) from error
    return onnxruntime_extensions.get_library_path()


def _with_whole_paths(model: onnx.ModelProto, folder: str | os.PathLike[str]) -> onnx.ModelProto:
    changed = copy.deepcopy(model)
    for tensor in stored_tensors(changed):
        for entry in getattr(tensor, "external_data", ()):  # A sparse tensor has none.
            if entry.key == "location":
                entry.value = os.path.abspath(os.path.join(folder, entry.value))
    return changed


def close(runtime: ort.InferenceSession) -> None:
    """Lets go of the model's files even if a traceback refers to the session. Until then Windows keeps them."""
    vars(runtime).clear()


def run(
    runtime: ort.InferenceSession, feeds: Mapping[str, np.ndarray], names: Sequence[str] | None = None
) -> dict[str, np.ndarray]:
    """The named outputs, or all."""
    with start(runtime, feeds, names) as job:
        return job.result()


def start(
    runtime: ort.InferenceSession, feeds: Mapping[str, np.ndarray], names: Sequence[str] | None = None
) -> Job[dict[str, np.ndarray]]:
    """Like `run`, for a caller that decides how long to wait."""
    wanted = [value.name for value in runtime.get_outputs()] if names is None else list(names)
    options = ort.RunOptions()
    options.log_severity_level = 4

    def work() -> dict[str, np.ndarray]:
        try:
            return dict(zip(wanted, runtime.run(wanted, dict(feeds), options), strict=True))
        except UnicodeDecodeError as error:
            raise WrongValues(
                "The model splits a character into bytes, which ONNX Runtime cannot return as text."
            ) from error

    def stop() -> None:
        options.terminate = True  # It looks at this before each node, in subgraphs too.

    return Job(work, stop)
