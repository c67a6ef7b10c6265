/** What the user can do with an export: start it, cancel it, and fetch its files. */

import { effect, untracked } from "@preact/signals";
import { api, follow, isActive, offline } from "../api";
import { filesOf, hasEdits, type Settings } from "../model/settings";
import { same } from "../model/values";
import type { Download, ExportRequest, JobStatus, RunDetails } from "../protocol";
import { Answer } from "./answer";
import { active, canExport, histories, matching, record, requestFor, wanted } from "./exports";
import { outline, ports, preview, settledPorts } from "./preview";
import { look, offer, run, runId, runList, settings } from "./runs";

/** Looks at the log folder again, and asks again what was refused. */
export function refresh(): void {
  runList.again();
  look.again();
  for (const answer of [outline, preview]) if (answer.error) answer.again();
}

/** Also after a reload of the page, and for an export that someone else has made of the very same settings. */
export function followExports(): void {
  for (const { attempt } of Object.values(histories.value)) {
    if (attempt && isActive(attempt)) attend(attempt.request, attempt);
  }
  new Answer(
    () => (matching.value || active.value ? null : wanted.value),
    async (request, signal) => {
      const { job } = await api.held(request);
      if (job && !signal.aborted) record(request.run, { made: job });
    },
  );
  effect(() => {
    if (!offline.value && runList.latest.peek()) untracked(refresh);
  });
}

const MOST_TRIES = 4;

/**
 * Exports what the settings stand for now, which may be a newer checkpoint than the page had seen.
 *
 * A refusal is tried again if the settings have come to stand for another export: training may replace the checkpoint
 * while the job waits, and a choice may show only now.
 */
export async function startExport(): Promise<void> {
  const shown = run.value;
  if (!canExport.value || !shown) return;
  // The bar shows the export from the click on, while the run is still being looked at.
  record(shown.id, { attempt: unanswered(requestFor(settings.value, shown, ports.value)) });
  let refused: ExportRequest | undefined;
  for (let tries = 0; tries < MOST_TRIES && shown.id === runId.value; tries++) {
    const asked = settings.value;
    const request = await freshRequest(asked, shown);
    const isCancelled = histories.value[shown.id]?.attempt?.state === "cancelled";
    if (isCancelled || same(request, refused)) return;
    const job = await attend(request);
    if (job.state !== "failed" || job.review) return;
    if (job.choice) offer(job);
    // What the user has changed meanwhile waits for their next click.
    else if (asked !== settings.value) return;
    refused = request;
  }
}

/** The export that these settings stand for, after a new look at the run's files. */
async function freshRequest(asked: Settings, shown: RunDetails): Promise<ExportRequest> {
  const details = (await look.again()) ?? shown;
  const knownPorts = hasEdits(asked) ? await settledPorts(shown.id) : null;
  return requestFor(asked, details, knownPorts);
}

export function cancelExport(): void {
  const job = active.value;
  if (job?.id) api.cancel(job).catch(() => {});
  else if (job) record(job.request.run, { attempt: { ...job, state: "cancelled" } });
}

/** The id of the export that ended last before the user's eyes. */
export let justEnded = "";

async function attend(request: ExportRequest, begun?: JobStatus): Promise<JobStatus> {
  const report = (attempt: JobStatus) => record(request.run, { attempt });
  let job = begun ?? unanswered(request);
  report(job);
  try {
    job = await follow("export", begun ?? (await api.submit("export", request)), report);
  } catch (error) {
    job = { ...job, state: "failed", error: (error as Error).message };
  }
  justEnded = job.id;
  record(request.run, job.review ? { attempt: job, made: job } : { attempt: job });
  return job;
}

/** Stands for a job until the server has taken it. */
function unanswered(request: ExportRequest): JobStatus {
  return {
    id: "",
    request,
    revision: 0,
    state: "queued",
    checkpoint: null,
    stage: null,
    step: null,
    position: null,
    seconds: null,
    error: null,
    choice: null,
    warning: null,
    review: null,
    cached: false,
    downloads: [],
  };
}

/**
 * A link alone would also make a lost export again, but with no progress to see, and no reason if it fails.
 * Resolves to that reason.
 */
export async function download(made: JobStatus, file: Download["file"]): Promise<string | null> {
  const held = await api.held(made.request, made.id).catch(() => null);
  const job = held?.job ?? (await attend(made.request));
  const link = job.downloads.find((each) => each.file === file);
  if (link) Object.assign(document.createElement("a"), { href: link.url, download: link.name }).click();
  // A newer checkpoint can wait for a reload. That this one was overwritten, the user should learn at once.
  const now = await api.run(filesOf(made.request)).catch(() => null);
  if (now?.version !== made.request.version || now.side_version !== made.request.side_version) refresh();
  return link ? null : job.error;
}
