"""An export, from top to bottom."""

import contextlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tb_onnx_names import runs, sources
from tb_onnx_names.checks.inputs import offers_for
from tb_onnx_names.checks.sample import Feeds, declared_inputs, read_sample
from tb_onnx_names.checks.timing import time_nodes
from tb_onnx_names.errors import ExportError, VerificationError
from tb_onnx_names.isolation import isolated
from tb_onnx_names.mapping import files
from tb_onnx_names.mapping.schema import ModelMapping, Verification
from tb_onnx_names.mapping.times import add_times
from tb_onnx_names.options import Options, Progress, check_path, check_progress
from tb_onnx_names.program.program import Loaded
from tb_onnx_names.program.scopes import scope_outputs
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.to_onnx.conversion import Conversion, check_opset, convert
from tb_onnx_names.to_onnx.describe import describe
from tb_onnx_names.to_onnx.destination import destination, files_of, staged
from tb_onnx_names.to_onnx.verify import reference
from tb_onnx_names.to_onnx.verify.verifier import Outcome, verify
from tb_onnx_names.to_onnx.write import file_metadata, write_model

if TYPE_CHECKING:
    from tb_onnx_names.to_onnx.precision.reduction import Reduction


@dataclass(frozen=True)
class ExportResult:
    path: Path
    mapping: ModelMapping
    """Just what the mapping file holds."""
    files: tuple[Path, ...]
    """The model, the mapping, and for a model over 2 GB its weights."""

    def __repr__(self) -> str:
        return f"ExportResult(path={str(self.path)!r}, verification={self.mapping['verification']['status']!r})"


def export(
    source: object,
    path: str | os.PathLike[str] = "model.onnx",
    *,
    progress: Progress | None = None,
    memory: Memory | None = None,
    **given: Any,
) -> ExportResult:
    """Exports a run's folder, a model's file or folder, a Keras model or a `tf.function` to an ONNX file.

    The mapping is written beside it. `Options` lists the options. Raises `ExportError`, and then changes no file.
    `memory` is for the tab's worker, which exports one model again and again.
    """
    _check_arguments(path, progress, memory)
    options, path = Options.of(**given), destination(path)
    progress, memory = progress or (lambda stage: None), memory or Memory()
    options.check_for_export()
    check_opset(options.opset)
    with isolated(), staged(path) as scratch:
        progress("load")
        source = _find(source, options, need_weights=True)
        with runs.unchanged(source) if isinstance(source, Stored) else contextlib.nullcontext():
            mapping = _stages(source, options, scratch, progress, memory)
        files.mapping_path(scratch).write_bytes(files.dumps(mapping))
    return ExportResult(path, mapping, tuple(file for file in files_of(path) if file.exists()))


def _stages(source: object, options: Options, path: Path, progress: Progress, memory: Memory) -> ModelMapping:
    """Leaves the finished ONNX file at `path`."""
    loaded = sources.load(source, options, memory=memory)

    arguments = loaded.program, options.opset, options.optimize, options.extensions
    conversion = memory.step("conversion", arguments, lambda: convert(loaded, options, progress))

    progress("write")
    metadata = file_metadata(options.metadata, loaded.source["untrained"])
    model = write_model(conversion.named.skeleton, loaded.weights, metadata, path)

    reduction = _reduction(conversion, options, progress)
    sample = reduction.sample if reduction else _sample(conversion, options)

    outcome = Outcome(Verification(status="skipped"))
    if options.verify:
        progress("verify")
        outcome = verify(conversion, loaded.weights, model, path, sample, reference.head_start(loaded))
    outcome.verification = reference.held_against_reference(loaded, outcome)
    if outcome.verification["status"] == "failed":
        raise _failure(outcome, _mapping(loaded, conversion, options, outcome))

    if reduction:
        reduced = reduction.run(loaded.weights, model, path)
        mapping = _mapping(loaded, replace(conversion, named=reduced.named), options, outcome)
        reduced.add_to(mapping)
    else:
        mapping = _mapping(loaded, conversion, options, outcome)

    if options.profile:
        add_times(mapping, time_nodes(path, offers_for(model, sample)[-1]))
    return mapping


def preview(source: Any, *, memory: Memory | None = None, **given: Any) -> ModelMapping:
    """The scopes, ops, inputs and outputs that an export would have. It needs no weights, and converts nothing."""
    options = Options.of(**given)
    with isolated():
        loaded = sources.load(_find(source, options, need_weights=False), options, weights=False, memory=memory)
        return describe(loaded.program, scope_outputs(loaded.program), loaded.source)


def _check_arguments(path: object, progress: object, memory: object) -> None:
    check_path(path, "write")
    check_progress(progress)
    if not isinstance(memory, Memory | None):
        raise ExportError("There is no option 'memory'.")


def _reduction(conversion: Conversion, options: Options, progress: Progress) -> "Reduction | None":
    if not options.precision:
        return None
    from tb_onnx_names.to_onnx.precision.reduction import Reduction  # Only here, to spare other exports the import.

    return Reduction(conversion, options, progress)


def _sample(conversion: Conversion, options: Options) -> Feeds | None:
    """Read once, since a dataset may give other rows each time."""
    if options.sample is None or not (options.verify or options.profile):
        return None
    return read_sample(options.sample, declared_inputs(conversion.named.skeleton.model))


def _mapping(loaded: Loaded, conversion: Conversion, options: Options, outcome: Outcome) -> ModelMapping:
    mapping = describe(conversion.program, conversion.scopes, loaded.source, conversion.named, outcome.checks)
    mapping |= {"opset": options.opset, "optimized": options.optimize, "verification": outcome.verification}
    if options.metadata:
        mapping["metadata"] = dict(sorted(options.metadata.items()))
    return mapping


def _failure(outcome: Outcome, mapping: ModelMapping) -> VerificationError:
    message = f"{outcome.verification['message']} No file was written."
    # A failure without any check, such as weights that are NaN, has a remedy of its own.
    if outcome.checks:
        message += " To export without that part, cut the model with --input or --output."
    return VerificationError(message, mapping)


def _find(source: object, options: Options, need_weights: bool) -> object:
    if isinstance(source, str | os.PathLike):
        return runs.select(os.fspath(source), options, need_weights=need_weights)
    return source
