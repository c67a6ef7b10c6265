"""From the float file to the one of a lower precision, step by step."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.sample import Feeds, Limit, declared_inputs, fixed_batch, read_all, read_parts
from tb_onnx_names.errors import ExportError, listed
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
from tb_onnx_names.to_onnx.precision.scheme import Scheme
from tb_onnx_names.to_onnx.precision.search import search
from tb_onnx_names.to_onnx.write import data_path, write_model

_TO_VERIFY = Limit(rows=32, values=2**18)
_LEAST_SAVING = 0.05
"""A file that the budget leaves with less than this share of its bytes saved, and no faster, is not worth its error."""


@dataclass(frozen=True)
class Reduced:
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
    """It is made before the float file is verified, so that a wrong scope or sample is refused without a wait."""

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
        boldest = scheme.choices.best({}, 0)
        if not boldest.weights:
            raise self._nothing_to_lower(scheme, boldest)

        self._progress("search")
        measurer = Measurer(model, data.measuring, self._progress.again)
        candidate, measurement = self._search(model, scheme, data, measurer, path)
        report = self._report(model, data, candidate, measurement)
        if note := _note(report, candidate.plan, measurer.blank):
            report["note"] = note
        is_faster = is_int8 and bool(candidate.plan.units)
        if (
            candidate.plan != boldest
            and not is_faster
            and report["bytes"] > (1 - _LEAST_SAVING) * report["float_bytes"]
        ):
            raise self._nothing_within_budget(None)
        check_loads(candidate.named.skeleton)
        verdicts = scopes.verdicts(scopes_of_nodes, self._precision, scheme, candidate.plan, kept)
        return Reduced(
            candidate.named, report, verdicts, scopes.added_errors(model, scheme, candidate, data.measuring[0])
        )

    def _search(
        self, model: FloatModel, scheme: Scheme, data: rows.Rows, measurer: Measurer, path: Path
    ) -> tuple[Candidate, Measurement]:
        """The file of the best plan lies at `path` afterwards."""
        measurements: dict[Plan, Measurement] = {}
        latest: list[Candidate] = []

        def measure(plan: Plan) -> float:
            if plan not in measurements:
                latest[:] = [self._write(model, scheme, plan, path)]
                measurements[plan] = measurer.measure(latest[0])
            return measurements[plan].strain / self._budget

        def rank(parts: list[Rounded]) -> Costs:
            """On the batch that fared worst, which shows what is clipped. Its larger error gets a larger budget."""
            (boldest,) = measurements.values()
            worst = max(boldest.by_batch)
            budget = self._budget * (max(worst / boldest.strain, 1) if math.isfinite(worst + boldest.strain) else 1)
            feeds = data.measuring[boldest.by_batch.index(worst)]
            return ranking.rank(model, scheme, parts, feeds, budget, self._progress)

        plan = search(scheme.choices, measure, rank, self._progress)
        if not plan.weights:
            raise self._nothing_within_budget(next(iter(measurements.values())))
        return latest[0] if latest[0].plan == plan else self._write(model, scheme, plan, path), measurements[plan]

    def _write(self, model: FloatModel, scheme: Scheme, plan: Plan, path: Path) -> Candidate:
        rewriter = scheme.rewriter(plan)
        rewriter.run()
        named = naming.name(rewriter.draft, self._conversion.program, self._conversion.scopes)
        metadata = {entry.key: entry.value for entry in model.model.metadata_props}
        data_path(path).unlink(missing_ok=True)
        return Candidate(plan, named, rewriter.new, write_model(named.skeleton, model.weights, metadata, path), path)

    def _report(
        self, model: FloatModel, data: rows.Rows, candidate: Candidate, measurement: Measurement
    ) -> PrecisionReport:
        outputs = measurement.outputs
        report = PrecisionReport(
            type=self._precision,
            max_error=self._budget,
            error=max(output["error"] for output in outputs),
            outputs=outputs,
            measured_on="generated" if data.are_generated else "sample",
            measured_rows=data.count(data.measuring),
            calibration_rows=data.count(data.calibrating),
            bytes=_size(candidate.path),
            float_bytes=_size(model.path),
        )
        if self._options.profile:
            feeds = self.sample or data.measuring[-1]
            report["seconds"], report["float_seconds"] = time_side_by_side([candidate.path, model.path], feeds)
        return report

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


def _note(report: PrecisionReport, plan: Plan, blank: list[str]) -> str:
    notes = []
    if blank:
        notes.append(
            f"The inputs gave only zeros, infinities or no values for {listed(blank)}, so the error there is unknown."
        )
    if report["measured_on"] == "generated":
        notes.append("The error was measured on generated inputs, and may be larger on real ones.")
        if report["type"] == "int8":
            notes.append("Without a sample only weights are int8, so the file is smaller but no faster.")
        else:
            notes.append("Only a sample shows whether real inputs overflow.")
    elif report["type"] == "int8" and not report["calibration_rows"]:
        notes.append("One row, or one fixed batch, cannot both calibrate and measure. So only weights are int8.")
    elif report["type"] == "int8" and not plan.units:
        notes.append("Only weights are int8, since int8 arithmetic would be slower or cost too much.")
    if report["bytes"] >= report["float_bytes"]:
        notes.append("The model is so small that the new nodes take more room than its weights save.")
    return " ".join(notes)


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, data_path(path)) if file.exists())


def _brief(number: float) -> float:
    return float(f"{number:.3g}")
