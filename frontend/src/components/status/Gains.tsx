/** What a precision gained and what it cost, beside the float file. */

import { counted, formatBytes, formatError, formatGain, formatShare, formatTime } from "../../model/format";
import type { PrecisionReport } from "../../protocol";
import { Message } from "../Message";

export function Gains({ report }: { report: PrecisionReport }) {
  const { bytes, float_bytes, seconds, float_seconds, error, max_error, measured_rows, note } = report;
  const rows = `${counted(measured_rows, "row")} of ${report.measured_on === "sample" ? "the sample" : "generated inputs"}`;
  const changed = report.outputs.flatMap((output) => output.top_class_changed ?? []);
  return (
    <section class="gains" aria-label="Beside the float file">
      <dl>
        <Gain label="Size" value={formatBytes(bytes)}>
          {formatGain(float_bytes / bytes, "smaller", "larger")} float's{" "}
          <span class="unbroken">{formatBytes(float_bytes)}</span>
        </Gain>
        {seconds !== undefined && float_seconds !== undefined && (
          <Gain label="Time" value={formatTime(seconds * 1e6)}>
            {formatGain(float_seconds / seconds, "faster", "slower")} float's{" "}
            <span class="unbroken">{formatTime(float_seconds * 1e6)}</span>
          </Gain>
        )}
        <Gain label="Error" value={formatError(error)}>
          of {formatError(max_error)} allowed, on {rows}
        </Gain>
        {changed.length > 0 && (
          <Gain label="Top class changed" value={formatShare(Math.max(...changed))}>
            of those rows
          </Gain>
        )}
      </dl>
      {note && (
        <p class="muted prose">
          <Message text={note} />
        </p>
      )}
    </section>
  );
}

function Gain({ label, value, children }: { label: string; value: string; children: preact.ComponentChildren }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd class="figure">{value}</dd>
      <dd class="hint">{children}</dd>
    </div>
  );
}
