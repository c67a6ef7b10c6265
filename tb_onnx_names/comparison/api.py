"""A comparison, from top to bottom."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tb_onnx_names import runs, sources
from tb_onnx_names.checks.timing import time_nodes
from tb_onnx_names.comparison import naming
from tb_onnx_names.comparison.checkpoints import Others, alternatives, checkpoints_of
from tb_onnx_names.comparison.inquiry import inquire
from tb_onnx_names.comparison.subject import Subject
from tb_onnx_names.errors import ExportError, UncheckableError, listed
from tb_onnx_names.isolation import isolated
from tb_onnx_names.mapping import files
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.mapping.times import add_times
from tb_onnx_names.options import Options, Progress, check_path, check_progress
from tb_onnx_names.program.draws import DRAWS
from tb_onnx_names.program.program import Program, walk
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.to_onnx.destination import destination, files_of, staged

AnyPath = str | os.PathLike[str]
_ONLY_FOR_EXPORTS = ("opset", "optimize", "verify", "precision", "keep_float", "metadata")


@dataclass(frozen=True)
class CompareResult:
    mapping: ModelMapping
    """With the names of the named copy if one was written, and else with the file's own."""
    path: Path | None
    """The named copy."""

    @property
    def differs(self) -> bool:
        return self.mapping["verification"]["status"] == "failed"

    def __repr__(self) -> str:
        verification = self.mapping["verification"]
        first = f", first_difference={verification['first_difference']!r}" if self.differs else ""
        return f"CompareResult(verification={verification['status']!r}{first})"


def compare(
    source: object,
    path: AnyPath,
    output: AnyPath | None = None,
    *,
    progress: Progress | None = None,
    memory: Memory | None = None,
    within: Sequence[AnyPath] | None = None,
    others: Others | None = None,
    **given: Any,
) -> CompareResult:
    """Holds the ONNX file at `path` against a run's folder, a model's file or folder, a Keras model or a `tf.function`.

    A file that differs raises nothing: the mapping says so. With `output`, a copy of the file is written there, with
    the model's names and with the mapping beside it. `Options` lists the options. A refusal is an `ExportError`.

    The rest is for the tab's worker. The file must lie `within` those folders, and `others` are the run's checkpoints.
    """
    options = _options(given)
    check_path(path, "compare")
    if output is not None:
        check_path(output, "write")
    check_progress(progress)
    named = None if output is None else destination(output)
    report, memory = progress or (lambda stage: None), memory or Memory()
    with isolated(), _remedies_for_a_comparison(), tempfile.TemporaryDirectory() as scratch:
        report("load")
        model = runs.select(source, options) if isinstance(source, str | os.PathLike) else source
        with runs.local_onnx_file(path) as local:
            subject = Subject(local, within)
        if named:
            _refuse_overwriting(named, subject)
        copy = Path(scratch, "model.onnx")
        with runs.unchanged(model) if isinstance(model, Stored) else contextlib.nullcontext():
            loaded = sources.load(model, options, memory=memory)
            _refuse_draws(loaded.program)
            other_weights = alternatives(
                model, loaded.source, others or checkpoints_of(source, options), options, memory
            )
            findings = inquire(loaded, subject, options, other_weights, copy, lambda: report("verify"))

        mapping = findings.mapping
        if options.profile and findings.trials:
            # The last generated trial has a batch of one. Of a sample, the first is a whole batch.
            trial = findings.trials[-1 if options.sample is None else 0]
            add_times(mapping, time_nodes(copy, [trial.theirs]))
        if named:
            report("write")
            naming.rename(subject.model, mapping, subject.original_names)
            with staged(named) as new:
                new.write_bytes(subject.model.SerializeToString())
                files.mapping_path(new).write_bytes(files.dumps(mapping))
    return CompareResult(mapping, named)


def _options(given: dict[str, Any]) -> Options:
    options, defaults = Options.of(**given), Options()
    if unused := [name for name in _ONLY_FOR_EXPORTS if getattr(options, name) != getattr(defaults, name)]:
        raise ExportError(f"A comparison has no use for {listed(unused)}. It takes the file as it is.")
    return options


def _refuse_overwriting(named: Path, subject: Subject) -> None:
    """Writing a model also removes the data file that an earlier model of its name had."""
    for written in files_of(named):
        for read in (subject.path, *subject.data_files):
            if os.path.exists(written) and os.path.samefile(written, read):
                raise ExportError(
                    f"Writing '{named}' would replace '{read.name}', which is being compared. Choose another name."
                )


def _refuse_draws(program: Program) -> None:
    if drawing := [op.scope or op.name for op in walk(program.ops) if op.type in DRAWS]:
        raise ExportError(
            f"The model draws random numbers in {listed(dict.fromkeys(drawing))}, so no file can be expected to give "
            "its values. Cut the model and the file before that, with --output."
        )


@contextlib.contextmanager
def _remedies_for_a_comparison() -> Iterator[None]:
    """The checks are shared with exports, which can do without them."""
    try:
        yield
    except MemoryError as error:
        raise ExportError("Memory ran out during the comparison. Fix smaller sizes with --shape.") from error
    except UncheckableError as error:
        raise ExportError(error.cause_and_remedy) from error
