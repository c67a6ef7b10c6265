/** What the status bar says of a run that is not being exported right now. */

import { checkSeries } from "../../model/checks";
import { counted, formatError } from "../../model/format";
import type { Index } from "../../model/items";
import type { JobStatus, RunState } from "../../protocol";
import type { ChosenRun } from "../../state/chosenRun";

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

export function verdictOf(chosen: ChosenRun, index: Index | null): Verdict {
  const { state, remedy } = chosen.run.value;
  const job = chosen.result.value?.job;
  const unreadable = chosen.preview.error.value;
  if (chosen.error.value) return { tone: "error", title: "Not exported", message: chosen.error.value };
  if (job) return job.state === "done" ? success(job, index) : failure(job, index);
  if (state === "imported") {
    const verified = index?.mapping.verification.status === "passed";
    const title = verified ? `${TITLES[state]} and verified` : TITLES[state];
    return { tone: verified ? "good" : "neutral", title, facts: sizes(index), message: unreadable };
  }
  if (state !== "ready") {
    const message = [remedy, unreadable === remedy ? null : unreadable].filter(Boolean).join("\n");
    const facts = [
      state === "no_weights" && "To see its mapping all the same, tick “Use untrained weights” and export.",
    ];
    return { tone: state === "unreadable" ? "error" : "warning", title: TITLES[state], facts, message };
  }
  if (unreadable) return { tone: "warning", title: "This run cannot be exported as it is", message: unreadable };
  return { tone: "neutral", title: "Ready to export", facts: sizes(index), message: remedy };
}

function sizes(index: Index | null): Verdict["facts"] {
  if (!index) return [];
  const { name, source, scopes, ops } = index.mapping;
  return [name, source.kind, counted(scopes.length, "scope"), ops.length > 0 && counted(ops.length, "op")];
}

function success(job: JobStatus, index: Index | null): Verdict {
  const verification = index?.mapping.verification;
  const errors = index ? checkSeries(index).map(({ check }) => check.error ?? 0) : [];
  const verified = verification?.status === "passed";
  const { untrained } = job.request;
  const title = verified ? "Exported and verified" : "Exported, not verified";
  return {
    tone: verified && !untrained ? "good" : "warning",
    title: untrained ? `${title}, with untrained weights` : title,
    facts: [
      !untrained && job.checkpoint,
      errors.length > 0 && `largest error ${formatError(errors.reduce((a, b) => Math.max(a, b)))}`,
      job.cached ? "from the cache" : job.seconds !== null && `${job.seconds.toFixed(1)} s`,
    ],
    message: verified || !job.request.verify ? null : verification?.message,
  };
}

function failure(job: JobStatus, index: Index | null): Verdict {
  const differs = job.has_review && index?.mapping.verification.status === "failed";
  return { tone: "error", title: differs ? "Verification failed" : "Export refused", message: job.error };
}
