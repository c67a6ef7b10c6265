/**
 * What the page shows and offers. It follows from comparing two values: the export that the settings stand for, and
 * one that was made. Nothing here knows of what other windows do.
 */

import { computed, effect, untracked } from "@preact/signals";
import { api, follow, isActive, offline } from "../api";
import { graphOf, type Ports, type Settings, same, toRequest } from "../model/settings";
import type { Download, ExportRequest, JobStatus, RunDetails } from "../protocol";
import { Answer, remembered } from "./answer";
import { graph, outline, ports, portsAreSettled, preview, previewed, settledPorts } from "./preview";
import { hasModel, look, offer, run, runId, runList, settings } from "./runs";

interface History {
  /** The last export that this window asked for. */
  attempt?: JobStatus;
  /** The last one that it showed with a mapping. */
  made?: JobStatus;
}

const histories = remembered<History>("exports");
const history = computed(() => histories.value[runId.value ?? ""] ?? {});

function record(id: string, news: History): void {
  histories.value = { ...histories.value, [id]: { ...histories.value[id], ...news } };
}

const hasEdits = ({ rename, shapes }: Settings) => Object.keys({ ...rename, ...shapes }).length > 0;
const requestFor = (asked: Settings, details: RunDetails, known: Ports | null) =>
  toRequest(asked, details, known, runList.latest.value?.value.default_opset ?? 0);

/** The export that the screen stands for. Null while a part of it is on its way. */
export const wanted = computed(() => {
  if (!look.value || !hasModel.value || (hasEdits(settings.value) && !portsAreSettled.value)) return null;
  return requestFor(settings.value, look.value, ports.value);
});

/** This window's export of exactly that. */
const matching = computed(() =>
  [history.value.attempt, history.value.made].find(
    (job) => (job?.state === "done" || job?.state === "failed") && same(job.request, wanted.value),
  ),
);

/** An export of other weights or settings stays in the trees, as long as it is of the same graph. */
const mapped = new Answer(
  () => {
    const job = matching.value?.review ? matching.value : history.value.made;
    return job?.review && same(graphOf(job.request), graph.value) ? { id: job.id, url: job.review } : null;
  },
  ({ url }, signal) => api.review(url, signal),
);

export const review = computed(() => {
  const paths = (of: { scopes: { path: string }[] }) => of.scopes.map(({ path }) => path);
  const earlier = mapped.value && !matching.value?.review && ports.value;
  const isOtherModel = earlier && !same(paths(earlier), paths(mapped.value.mapping));
  return (!isOtherModel && mapped.value) || previewed.value;
});

/** The export that the screen stands for, once its mapping is there too. Only its files are offered. */
export const result = computed(() => {
  const job = matching.value;
  return job && (mapped.value || !job.review) ? job : null;
});

export const active = computed(() => {
  const { attempt } = history.value;
  const awaitsMapping = attempt === matching.value && !result.value && !mapped.error;
  return attempt && (isActive(attempt) || awaitsMapping) ? attempt : null;
});

export const cancelled = computed(() => history.value.attempt?.state === "cancelled" && !result.value);

/** The last export, where the screen stands for another. `outOfDate`: only because training has moved on. */
export const superseded = computed(() => {
  const [job, request] = [history.value.made, wanted.value];
  if (!job || !request || same(job.request, request)) return null;
  const checkpoint = settings.value.checkpoint ?? job.request.checkpoint;
  return { job, outOfDate: same(job.request, { ...request, checkpoint, version: job.request.version }) };
});

export const canExport = computed(() => {
  const weighted = run.value?.state === "ready" || settings.value.untrained || Boolean(run.value?.checkpoint);
  return hasModel.value && weighted && !active.value && !offline.value;
});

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

/** Exports what the settings stand for now, which may be a newer checkpoint than the page had seen. */
export async function startExport(): Promise<void> {
  const shown = run.value;
  if (!canExport.value || !shown) return;
  let tried: ExportRequest | undefined;
  // Training may replace the checkpoint while the job waits, and a choice may show only now.
  for (let tries = 0; tries < MOST_TRIES && shown.id === runId.value; tries++) {
    const asked = settings.value;
    if (!tried) record(shown.id, { attempt: unanswered(requestFor(asked, shown, ports.value)) });
    const details = (await look.again()) ?? shown;
    const request = requestFor(asked, details, hasEdits(asked) ? await settledPorts(shown.id) : null);
    if (same(request, tried) || histories.value[shown.id]?.attempt?.state === "cancelled") return;
    const job = await attend(request);
    if (job.state !== "failed" || job.review) return;
    if (job.choice) offer(job.choice, shown.id);
    else if (asked !== settings.value) return;
    tried = request;
  }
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
  const unknown = { checkpoint: null, stage: null, position: null, seconds: null, error: null, choice: null };
  return {
    id: "",
    request,
    revision: 0,
    state: "queued",
    ...unknown,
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
  const { run, checkpoint, signature, untrained, version } = made.request;
  const now = await api.run({ run, checkpoint, signature, untrained }).catch(() => null);
  if (now?.version !== version) refresh();
  return link ? null : job.error;
}
