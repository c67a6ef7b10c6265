"""The whole of `tb-onnx-names import`: read, convert, verify, write."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from tb_onnx_names.backend.api import TensorflowBackend
from tb_onnx_names.backend.folders import check_saved_model_folder, run_folder, staged_folders
from tb_onnx_names.backend.reading import read_model
from tb_onnx_names.backend.saving import write_run, write_saved_model
from tb_onnx_names.backend.verification import verified_mapping
from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.onnx_file import declared_shape
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.onnx_walk import inputs_of
from tb_onnx_names.options import InputSpec, Progress


@dataclass(frozen=True)
class Imported:
    mapping: ModelMapping
    saved_model: Path | None
    run: Path | None


def import_model(
    path: Path,
    saved_model: Path | None = None,
    logdir: Path | None = None,
    *,
    shapes: Sequence[InputSpec] = (),
    verify: bool = True,
    sample: Any = None,
    progress: Progress = lambda stage: None,
) -> Imported:
    saved_model, logdir = saved_model and saved_model.expanduser(), logdir and logdir.expanduser()
    _check_destinations(saved_model, logdir)
    progress("load")
    model = read_model(path)
    _set_shapes(model.graph, shapes)
    progress("convert")
    rep = TensorflowBackend.prepare(model)
    if verify:
        progress("verify")
    mapping = verified_mapping(rep, sample) if verify else rep.mapping
    progress("write")
    _check_destinations(saved_model, logdir)
    with staged_folders() as stage:
        if saved_model:
            write_saved_model(rep.converted, mapping, stage(saved_model))
        run = logdir and run_folder(logdir, path.stem)
        if run:
            write_run(rep.converted, mapping, stage(run))
    return Imported(mapping, saved_model, run)


def _check_destinations(saved_model: Path | None, logdir: Path | None) -> None:
    if saved_model:
        check_saved_model_folder(saved_model)
    if logdir:
        run_folder(logdir, "model")
    if saved_model and logdir and logdir.resolve().is_relative_to(saved_model.resolve()):
        raise ExportError(f"The log folder '{logdir}' lies in the SavedModel's. Give a folder outside it.")


def _set_shapes(graph: onnx.GraphProto, shapes: Sequence[InputSpec]) -> None:
    inputs = {info.name: info for info in inputs_of(graph) if info.type.HasField("tensor_type")}
    for spec in shapes:
        if spec.name not in inputs:
            raise ExportError(f"--shape names '{spec.name}', but the model's inputs are {listed(inputs)}.")
        declared, dims = inputs[spec.name].type, spec.shape or ()
        old = declared_shape(declared)
        if old is not None and len(old) != len(dims):
            raise ExportError(f"--shape gives '{spec.name}' {len(dims)} dimensions, but it has {len(old)}: {old}.")
        if spec.dtype:
            raise ExportError(f"--shape cannot change the type of '{spec.name}'. Leave ':{spec.dtype}' out.")
        declared.CopyFrom(helper.make_tensor_type_proto(declared.tensor_type.elem_type, dims))
    if shapes:
        # The sizes that the file declares further on followed from the old ones.
        for info in [*graph.value_info, *graph.output]:
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()
