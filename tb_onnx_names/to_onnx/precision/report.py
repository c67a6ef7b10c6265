"""What the mapping says of the file as a whole: its error, its size, and what else a user should know."""

from collections.abc import Sequence
from pathlib import Path

from tb_onnx_names.errors import listed
from tb_onnx_names.mapping.schema import PrecisionReport
from tb_onnx_names.options import Precision
from tb_onnx_names.to_onnx.precision.choices import Plan
from tb_onnx_names.to_onnx.precision.measuring import Candidate, Measurement
from tb_onnx_names.to_onnx.precision.rows import Rows
from tb_onnx_names.to_onnx.write import data_path


def report_of(
    candidate: Candidate, measurement: Measurement, rows: Rows, float_path: Path, precision: Precision, budget: float
) -> PrecisionReport:
    return PrecisionReport(
        type=precision,
        max_error=budget,
        error=max(output["error"] for output in measurement.outputs),
        outputs=measurement.outputs,
        measured_on="generated" if rows.are_generated else "sample",
        measured_rows=rows.count(rows.measuring),
        calibration_rows=rows.count(rows.calibrating),
        bytes=_size(candidate.path),
        float_bytes=_size(float_path),
    )


def note_on(report: PrecisionReport, plan: Plan, blank: Sequence[str], zero_inputs: Sequence[str]) -> str:
    """It is empty if there is nothing to say. `blank` names the outputs whose error could not be measured."""
    notes = []
    if blank:
        notes.append(
            f"The inputs gave only zeros, infinities or no values for {listed(blank)}, so the error there is unknown."
        )
    if zero_inputs:
        notes.append(
            f"The sample holds only zeros for {listed(zero_inputs)}, so the error may be larger on other values. "
            "Give real ones, such as a state from the middle of a sequence."
        )
    if report["measured_on"] == "generated":
        notes.append("The error was measured on generated inputs, and may be larger on real ones.")
        if report["type"] == "int8":
            notes.append("Without a sample only weights are int8, so the file is smaller but no faster.")
        else:
            notes.append("Only a sample shows whether real inputs overflow.")
    elif report["type"] == "int8" and not report["calibration_rows"]:
        notes.append("One row, or one fixed batch, cannot both calibrate and measure. So only weights are int8.")
    elif report["type"] == "int8" and zero_inputs:
        notes.append("Until then, the layers that follow compute in float, since their ranges are unknown.")
    elif report["type"] == "int8" and not plan.units:
        notes.append("Only weights are int8, since int8 arithmetic would be slower or cost too much.")
    if report["bytes"] >= report["float_bytes"]:
        notes.append("The model is so small that the new nodes take more room than its weights save.")
    return " ".join(notes)


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path, data_path(path)) if file.exists())
