import { counted } from "../../model/format";
import type { JobStatus } from "../../protocol";

const STAGES: [stage: string, step: string, doing: string][] = [
  ["start", "Start", "Starting TensorFlow…"],
  ["load", "Load", "Loading the model…"],
  ["convert", "Convert", "Converting ops to nodes…"],
  ["optimize", "Optimize", "Optimizing the graph…"],
  ["write", "Write", "Writing the file…"],
  ["verify", "Verify", "Comparing with TensorFlow…"],
];

interface Props {
  job: JobStatus;
  /** This run's preview, while the worker has not finished it. */
  preview: JobStatus | null;
  onCancel: () => void;
}

export function Progress({ job, preview, onCancel }: Props) {
  const stages = STAGES.filter(([stage]) => stage !== "verify" || job.request.verify);
  // An export that only waits for its own run's preview is, to the user, under way.
  const current = job.stage ?? ((job.position ?? 0) <= 1 ? preview?.stage : null);
  const at = stages.findIndex(([stage]) => stage === current);
  const waiting = job.position ? `Queued behind ${counted(job.position, "job")}…` : "Starting…";
  const doing = stages[at]?.[2] ?? waiting;
  return (
    <div class="status">
      <span class="spinner" />
      <div class="status-text">
        <h1>Exporting</h1>
        <p class="muted prose">{[doing, job.checkpoint].filter(Boolean).join(" · ")}</p>
      </div>
      <div
        class="stages"
        role="progressbar"
        aria-label="Export"
        aria-valuemax={stages.length}
        aria-valuenow={Math.max(at, 0)}
        aria-valuetext={doing}
      >
        {stages.map(([stage, step], position) => (
          <span key={stage} class={position < at ? "done" : position === at ? "current" : ""}>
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
