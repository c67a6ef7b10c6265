"""From the float file to the one of a lower precision, step by step."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.sample import Feeds, Limit, declared_inputs, fixed_batch, read_all, read_parts
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import ModelMapping, PrecisionReport
from tb_onnx_names.options import DEFAULT_MAX_ERROR, Options, Progress, Stage, Step
from tb_onnx_names.program.program import Weights
from tb_onnx_names.to_onnx import naming
from tb_onnx_names.to_onnx.conversion import Conversion
from tb_onnx_names.to_onnx.load_check import check_loads
from tb_onnx_names.to_onnx.precision import ranking, rows, scopes
from tb_onnx_names.to_onnx.precision.choices import Costs, Plan, Rounded
from tb_onnx_names.to_onnx.precision.float16 import Float16
from tb_onnx_names.to_onnx.precision.float_model import FloatModel
from tb_onnx_names.to_onnx.precision.int8 import Int8
from tb_onnx_names.to_onnx.precision.measuring import Candidate, Measurement, Measurer, time_side_by_side
from tb_onnx_names.to_onnx.precision.report import note_on, report_of
from tb_onnx_names.to_onnx.precision.scheme import Scheme
from tb_onnx_names.to_onnx.precision.search import search
from tb_onnx_names.to_onnx.write import data_path, write_model

_TO_VERIFY = Limit(rows=32, values=2**18)
_LEAST_SAVING = 0.05
"""A file that the budget leaves with less than this share of its bytes saved, and no faster, is not worth its error."""


@dataclass(frozen=True)
class Reduced:
    """The graph of the new file, and what the mapping says of it."""

    named: naming.Named
    report: PrecisionReport
    verdicts: dict[str, scopes.Verdict]
    added_errors: dict[str, float]

    def add_to(self, mapping: ModelMapping) -> None:
        mapping["precision"] = self.report
        for scope in mapping["scopes"]:
            if verdict := self.verdicts.get(scope["path"]):
                scope["precision"] = verdict.precision
                if verdict.reason:
                    scope["precision_reason"] = verdict.reason
                if scope["path"] in self.added_errors:
                    scope["added_error"] = _brief(self.added_errors[scope["path"]])


class Reduction:
    """Lowers the precision of one export.

    It is made before the float file is verified, so that a wrong scope or sample is refused without a wait.
    """

    def __init__(self, conversion: Conversion, options: Options, progress: Progress) -> None:
        assert options.precision
        self._conversion, self._options, self._precision = conversion, options, options.precision
        self._budget = options.max_error or DEFAULT_MAX_ERROR[options.precision]
        self._progress = _Repeating(progress)
        scopes.check_exist(options.keep_float, conversion.program)
        self._parts: Sequence[Feeds] = ()
        self.sample: Feeds | None = None
        """A few rows, to verify and to time on. A dataset is read only once."""
        if options.sample is not None:
            inputs = declared_inputs(conversion.named.skeleton.model)
            self._parts = read_all(options.sample, inputs)
            limit = _TO_VERIFY._replace(rows=fixed_batch(inputs) or _TO_VERIFY.rows)
            (self.sample,) = read_parts(self._parts[0], inputs, limit)

    def run(self, weights: Weights, written: onnx.ModelProto, path: Path) -> Reduced:
        """Replaces the float file at `path`. `written` is that file, with its weights by reference."""
        model = FloatModel(self._conversion.named.draft, weights, written, path)
        try:
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                reduced = self._reduce(model, Path(folder, path.name))
                data_path(path).unlink(missing_ok=True)
                for file in Path(folder).iterdir():
                    file.replace(path.with_name(file.name))
                return reduced
        except runtime.RUNTIME_ERRORS as error:
            raise ExportError(
                f"ONNX Runtime cannot run the model to measure it in {self._precision}: {str(error).strip()}\n"
                "Give other inputs with --sample, or export without --precision."
            ) from error

    def _reduce(self, model: FloatModel, path: Path) -> Reduced:
        self._progress("calibrate")
        is_int8 = self._precision == "int8"
        data = rows.of_sample(model, self._parts, calibrate=is_int8) if self._parts else rows.generated(model)
        scopes_of_nodes = scopes.scopes_of_nodes(model, self._conversion.program)
        kept = scopes.nodes_within(self._options.keep_float, scopes_of_nodes)
        scheme: Scheme = (Int8 if is_int8 else Float16)(model, data, kept, self._progress)
        boldest = scheme.choices.boldest()
        if not boldest.weights:
            raise self._nothing_to_lower(scheme, boldest)

        self._progress("search")
        measurer = Measurer(model, data.measuring, self._progress.again)
        candidate, measurement = self._search(model, scheme, data, measurer, path)
        report = report_of(candidate, measurement, data, model.path, self._precision, self._budget)
        if self._options.profile:
            feeds = self.sample or data.measuring[-1]
            report["seconds"], report["float_seconds"] = time_side_by_side([candidate.path, model.path], feeds)
        if note := note_on(report, candidate.plan, measurer.blank, data.zero_inputs):
            report["note"] = note
        is_faster = is_int8 and bool(candidate.plan.units)
        saves_little = report["bytes"] > (1 - _LEAST_SAVING) * report["float_bytes"]
        if candidate.plan != boldest and saves_little and not is_faster:
            raise self._nothing_within_budget(None)
        check_loads(candidate.named.skeleton)
        verdicts = scopes.verdicts(scopes_of_nodes, self._precision, scheme, candidate.plan, kept)
        added_errors = scopes.added_errors(model, scheme, candidate, data.measuring[0])
        return Reduced(candidate.named, report, verdicts, added_errors)

    def _search(
        self, model: FloatModel, scheme: Scheme, data: rows.Rows, measurer: Measurer, path: Path
    ) -> tuple[Candidate, Measurement]:
        """The file of the best plan lies at `path` afterwards."""
        measurements: dict[Plan, Measurement] = {}
        written: Candidate | None = None  # The one that lies at `path`.

        def measure(plan: Plan) -> float:
            nonlocal written
            if plan not in measurements:
                written = self._write(model, scheme, plan, path)
                measurements[plan] = measurer.measure(written)
            return measurements[plan].strain / self._budget

        def rank(parts: list[Rounded]) -> Costs:
            """Ranks on the batch with the largest error, since that one shows what is clipped.

            The budget grows by as much as that batch is worse than the whole.
            """
            (boldest,) = measurements.values()
            worst = max(boldest.by_batch)
            budget = self._budget
            if math.isfinite(worst) and worst > boldest.strain:
                budget *= worst / boldest.strain
            feeds = data.measuring[boldest.by_batch.index(worst)]
            return ranking.rank(model, scheme, parts, feeds, budget, self._progress)

        plan = search(scheme.choices, measure, rank, self._progress)
        if not plan.weights:
            raise self._nothing_within_budget(next(iter(measurements.values())))
        if written is None or written.plan != plan:
            written = self._write(model, scheme, plan, path)
        return written, measurements[plan]

    def _write(self, model: FloatModel, scheme: Scheme, plan: Plan, path: Path) -> Candidate:
        rewriter = scheme.rewriter(plan)
        rewriter.run()
        named = naming.name(rewriter.draft, self._conversion.program, self._conversion.scopes)
        metadata = {entry.key: entry.value for entry in model.model.metadata_props}
        data_path(path).unlink(missing_ok=True)
        return Candidate(plan, named, rewriter.new, write_model(named.skeleton, model.weights, metadata, path), path)

    def _nothing_to_lower(self, scheme: Scheme, plan: Plan) -> ExportError:
        remedy = "Export it without --precision."
        if self._options.keep_float:
            cause, remedy = "all that could be lowered is kept in float", "Name fewer scopes with --keep-float."
        elif scheme.reasons(plan):
            cause = "the values around each of its weights do not fit that type"
        else:
            cause = "it has no float weights that this type would make smaller"
        return ExportError(f"The model has nothing to gain from {self._precision}: {cause}. {remedy}")

    def _nothing_within_budget(self, boldest: Measurement | None) -> ExportError:
        whole = ""
        if boldest and math.isfinite(boldest.strain):
            whole = f" All of it in {self._precision} needs a budget of {boldest.strain:.2g}."
        return ExportError(
            f"The model has nothing to gain from {self._precision} within an error of {self._budget:g}.{whole} "
            "Allow more with --max-error, or export it without --precision."
        )


class _Repeating:
    """Reports progress, and can report the last step again, which lets the caller cancel in the middle of it."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._last: Stage | Step = "calibrate"

    def __call__(self, stage: Stage | Step) -> None:
        self._last = stage
        self._progress(stage)

    def again(self) -> None:
        self._progress(self._last)


def _brief(number: float) -> float:
    return float(f"{number:.3g}")
