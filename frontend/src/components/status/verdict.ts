/** What the status bar says of a run that is not being exported right now. */

import { counted, formatError } from "../../model/format";
import type { Index } from "../../model/items";
import type { JobStatus, RunDetails, RunState, Verification } from "../../protocol";
import { result } from "../../state/exports";
import { obstacle, outline, portsAreSettled } from "../../state/preview";
import { hasModel, settings } from "../../state/runs";

export interface Verdict {
  tone: "neutral" | "good" | "warning" | "error";
  title: string;
  /** A line of short facts. */
  facts?: (string | false | null | undefined)[];
  /** The cause and the remedy. */
  message?: string | null;
}

const TITLES: Record<Exclude<RunState, "ready">, string> = {
  no_weights: "This run has no weights",
  no_graph: "This run has no graph",
  not_tensorflow: "This graph is not TensorFlow's",
  unreadable: "This run cannot be read",
  imported: "Imported from ONNX",
};

/** The run's own state is that of its newest checkpoint. With another one picked, only the preview can tell. */
export function stateOf(run: RunDetails): RunState | "reading" | "blocked" {
  const isPicked = hasModel.value && (settings.value.untrained || run.checkpoint !== run.newest);
  if (run.state !== "ready" && !isPicked) return run.state;
  if (result.value?.state === "done") return "ready";
  if (obstacle.value || result.value) return "blocked";
  return portsAreSettled.value ? "ready" : "reading";
}

export function verdictOf(run: RunDetails, index: Index | null): Verdict {
  const job = result.value;
  if (job && job.state !== "done") return failure(job, index);
  if (job) return job.request.compared ? compared(job, index) : success(job, index);
  const state = stateOf(run);
  if (state === "reading") return { tone: "neutral", title: "Reading the model…", facts: sizes(index) };
  const work = settings.value.compared === null ? "export" : "compare";
  if (state === "ready") return { tone: "neutral", title: `Ready to ${work}`, facts: sizes(index) };
  if (state === "blocked") {
    const done = work === "export" ? "exported" : "compared";
    return { tone: "warning", title: `This run cannot be ${done} as it is`, message: obstacle.value };
  }
  const unreadable = hasModel.value ? obstacle.value : outline.error;
  if (state === "imported") {
    const verification = index?.mapping.verification;
    const verified = verification?.status === "passed";
    const title = verified ? `${TITLES[state]} and verified` : TITLES[state];
    return {
      tone: verified ? "good" : "neutral",
      title,
      facts: [...sizes(index), errorOf(verification)],
      message: unreadable,
    };
  }
  const message = [...new Set([run.remedy, unreadable])].filter(Boolean).join("\n");
  return { tone: state === "unreadable" ? "error" : "warning", title: TITLES[state], message };
}

function errorOf(verification: Verification | undefined, what = "the outputs"): string | false {
  return typeof verification?.error === "number" && `error of ${what} ${formatError(verification.error)}`;
}

function sizes(index: Index | null): (string | false)[] {
  if (!index) return [];
  const { name, source, scopes, ops } = index.mapping;
  return [name, source.kind, counted(scopes.length, "scope"), ops.length > 0 && counted(ops.length, "op")];
}

function success(job: JobStatus, index: Index | null): Verdict {
  const verification = index?.mapping.verification;
  const verified = verification?.status === "passed";
  const { untrained } = job.request;
  const precision = index?.mapping.precision?.type;
  const checked = verified ? "Exported and verified" : "Exported, not verified";
  const title = precision ? `${checked}, as ${precision}` : checked;
  return {
    tone: verified && !untrained ? "good" : "warning",
    title: untrained ? `${title}, with untrained weights` : title,
    facts: [
      !untrained && job.checkpoint,
      index?.mapping.source.averaged && "moving averages",
      verified && errorOf(verification, precision ? "the float file" : "the outputs"),
      verified && verification.reference && `held against ${verification.reference}`,
      duration(job),
    ],
    message: job.request.verify ? caveats(verification) : null,
  };
}

function compared(job: JobStatus, index: Index | null): Verdict {
  const { comparison, verification } = index?.mapping ?? {};
  const matches = verification?.status === "passed";
  const differs = verification?.status === "failed";
  const outcome = matches ? "matches the run" : differs ? "differs from the run" : "could not be held against the run";
  return {
    tone: matches ? "good" : differs ? "error" : "warning",
    title: `${comparison?.file} ${outcome}`,
    facts: [
      job.request.untrained ? "untrained weights" : job.checkpoint,
      errorOf(verification),
      comparison?.max_error ? `limit ${formatError(comparison.max_error)}` : null,
      "mapping inferred from values",
      comparison?.unplaced_nodes ? `${counted(comparison.unplaced_nodes, "node")} not placed` : null,
      duration(job),
    ],
    message: differs ? null : caveats(verification),
  };
}

function duration({ cached, seconds }: JobStatus): string | false {
  return cached ? "from the cache" : seconds !== null && `${seconds.toFixed(1)} s`;
}

/** What a check that did not fail has left open. */
function caveats(verification: Verification | undefined): string {
  const { status, message, no_reference } = verification ?? {};
  const lines = message ? [message] : [];
  if (status === "passed" && no_reference) {
    lines.push(`It was compared only with this tool's own reading of the model. ${no_reference}`);
  }
  return lines.join("\n");
}

function failure(job: JobStatus, index: Index | null): Verdict {
  const differs = job.review && index?.mapping.verification.status === "failed";
  const refused = job.request.compared ? "Comparison refused" : "Export refused";
  return { tone: "error", title: differs ? "Verification failed" : refused, message: job.error };
}
