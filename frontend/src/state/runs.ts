/** The log folder's runs, the one that is shown, and the user's settings for each. */

import { computed, effect, signal } from "@preact/signals";
import { api } from "../api";
import { DEFAULTS, filesOf, inForce, type Settings } from "../model/settings";
import type { Choice, JobStatus, RunSummary } from "../protocol";
import { Answer, remembered } from "./answer";

export const runId = signal<string | null>(null);
export const runList = new Answer(() => "runs", api.runs);
export const listed = computed(() => runList.value?.runs.find(({ id }) => id === runId.value));

const settingsByRun = remembered<Settings>("settings");
const stored = computed(() => settingsByRun.value[runId.value ?? ""]);
/** A window may remember settings from before TensorBoard was restarted with a version that has more. */
export const settings = computed<Settings>(() => ({ ...DEFAULTS, ...stored.value }));

export function change(changes: Partial<Settings>, id = runId.value ?? ""): void {
  settingsByRun.value = { ...settingsByRun.value, [id]: { ...DEFAULTS, ...settingsByRun.value[id], ...changes } };
}

/** The last job that ended with a choice for the user. Its likeliest candidate is selected, for them to check. */
const offered = signal<JobStatus | null>(null);

export function offer(job: JobStatus): void {
  offered.value = job;
  if (job.choice) change({ [job.choice.option]: job.choice.candidates[0] }, job.request.run);
}

export function offerOf(option: Choice["option"], run: RunSummary): JobStatus | null {
  const job = offered.value;
  return job?.request.run === run.id && job.choice?.option === option ? job : null;
}

/** What the settings' checkpoint, signature and other files stand for, as of the page's last look at the run. */
export const look = new Answer(
  () => (listed.value ? filesOf({ ...inForce(settings.value), run: listed.value.id }) : null),
  api.run,
);

/** For drawing: it stays while the look for another checkpoint is on its way. */
export const run = computed(() => {
  const details = look.latest.value?.value;
  return listed.value && details?.id === runId.value && !look.error ? details : null;
});

/** A run that is not ready may still offer checkpoints, such as older ones than its damaged newest. */
export const hasModel = computed(() => {
  const state = run.value?.state;
  return (
    state === "ready" || state === "no_weights" || (state === "unreadable" && Boolean(run.value?.checkpoints.length))
  );
});

const PREFERENCES: ((run: RunSummary) => boolean)[] = [
  ({ state }) => state === "ready",
  ({ state }) => state !== "no_graph" && state !== "unreadable",
  () => true,
];
const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 30_000;

/** Selects the first exportable run, unless a link names one. TensorBoard does not tell when it has read a run. */
export function followRuns(): void {
  let delay = FIRST_RETRY_MS;
  effect(() => {
    const runs = runList.value?.runs;
    runId.value ??= PREFERENCES.map((test) => runs?.find(test)).find(Boolean)?.id ?? null;
    if (!runs || listed.value) {
      delay = FIRST_RETRY_MS;
      return;
    }
    const timer = setTimeout(() => runList.again(), delay);
    if (runs.length) delay = Math.min(delay * 1.5, LAST_RETRY_MS);
    return () => clearTimeout(timer);
  });
}
