import { counted, whole } from "../../model/format";
import type { ExportRequest, JobStatus } from "../../protocol";

type Stage = [stage: string, step: string, doing: string];

const OPENING: Stage[] = [
  ["start", "Start", "Starting TensorFlow…"],
  ["load", "Load", "Loading the model…"],
];
const COMPARING: Stage[] = [
  ...OPENING,
  ["verify", "Compare", "Running both, and matching their values…"],
  ["write", "Name", "Writing the file with its names…"],
];
const EXPORTING: Stage[] = [
  ...OPENING,
  ["convert", "Convert", "Converting ops to nodes…"],
  ["optimize", "Optimize", "Optimizing the graph…"],
  ["write", "Write", "Writing the file…"],
  ["verify", "Verify", "Comparing with TensorFlow…"],
];

/** They share one step of the bar, since the search goes back and forth between them. */
const NARROWING: Stage[] = [
  ["calibrate", "Precision", "Reading the ranges of the sample…"],
  ["rank", "Precision", "Ranking the scopes by their error…"],
  ["search", "Precision", "Measuring the error…"],
];

function stagesOf({ compared, verify, precision }: ExportRequest): Stage[] {
  if (compared) return COMPARING;
  return [...EXPORTING.filter(([stage]) => stage !== "verify" || verify), ...(precision ? NARROWING : [])];
}

interface Props {
  job: JobStatus;
  /** This run's preview, while the worker has not finished it. */
  preview: JobStatus | null;
  onCancel: () => void;
}

export function Progress({ job, preview, onCancel }: Props) {
  const stages = stagesOf(job.request);
  // An export that only waits for its own run's preview is, to the user, under way.
  const current = job.stage ?? ((job.position ?? 0) <= 1 ? preview?.stage : null);
  const [, step, work] = stages.find(([stage]) => stage === current) ?? [];
  const steps = [...new Set(stages.map(([, step]) => step))];
  const at = steps.indexOf(step ?? "");
  const count = job.step ? ` ${whole(job.step.done + 1)} of ${whole(job.step.total)}` : "";
  const waiting = job.position ? `Queued behind ${counted(job.position, "job")}…` : "Starting…";
  const doing = work ? work + count : waiting;
  return (
    <div class="status">
      <span class="spinner" />
      <div class="status-text">
        <h1>{job.request.compared ? "Comparing" : "Exporting"}</h1>
        <p class="muted prose">{[doing, job.checkpoint].filter(Boolean).join(" · ")}</p>
      </div>
      <div
        class="stages"
        role="progressbar"
        aria-label={job.request.compared ? "Comparison" : "Export"}
        aria-valuemax={steps.length}
        aria-valuenow={Math.max(at, 0)}
        aria-valuetext={doing}
      >
        {steps.map((step, position) => (
          <span key={step} class={position < at ? "done" : position === at ? "current" : ""}>
            {step}
          </span>
        ))}
      </div>
      <button type="button" class="button" onClick={onCancel}>
        Cancel
      </button>
    </div>
  );
}
