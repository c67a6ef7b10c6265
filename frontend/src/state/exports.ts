/**
 * What the page shows and offers. It follows from comparing two values: the export that the settings stand for, and
 * one that was made. Nothing here knows of what other windows do.
 */

import { computed } from "@preact/signals";
import { api, isActive, offline } from "../api";
import { graphOf, hasEdits, type Ports, type Settings, toRequest } from "../model/settings";
import { same } from "../model/values";
import type { JobStatus, ModelMapping, RunDetails } from "../protocol";
import { Answer, remembered } from "./answer";
import { graph, obstacle, ports, portsAreSettled, previewed } from "./preview";
import { hasModel, look, run, runId, runList, settings } from "./runs";

interface History {
  /** The last export that this window asked for. */
  attempt?: JobStatus;
  /** The last one that it showed with a mapping. */
  made?: JobStatus;
}

export const histories = remembered<History>("exports");
const history = computed(() => histories.value[runId.value ?? ""] ?? {});

export function record(id: string, news: History): void {
  histories.value = { ...histories.value, [id]: { ...histories.value[id], ...news } };
}

export const requestFor = (asked: Settings, details: RunDetails, known: Ports | null) =>
  toRequest(asked, details, known, runList.latest.value?.value.default_opset ?? 0);

/** The export that the screen stands for. Null while a part of it is on its way. */
export const wanted = computed(() => {
  if (!look.value || !hasModel.value || (hasEdits(settings.value) && !portsAreSettled.value)) return null;
  return requestFor(settings.value, look.value, ports.value);
});

/** This window's export of exactly that. */
export const matching = computed(() =>
  [history.value.attempt, history.value.made].find(
    (job) => (job?.state === "done" || job?.state === "failed") && same(job.request, wanted.value),
  ),
);

/** The last one with a mapping, unless that is of another ONNX file than the screen stands for. */
const made = computed(() => {
  const job = history.value.made;
  return job?.request.compared === settings.value.compared ? job : undefined;
});

/** An export of other weights or settings stays in the trees, as long as it is of the same graph. */
const mapped = new Answer(
  () => {
    const job = matching.value?.review ? matching.value : made.value;
    return job?.review && same(graphOf(job.request), graph.value) ? { id: job.id, url: job.review } : null;
  },
  ({ url }, signal) => api.review(url, signal),
);

/** What the trees show: an export where there is one, or else the preview. */
export const review = computed(() => {
  const exported = mapped.value;
  if (!exported) return previewed.value;
  if (matching.value?.review || !ports.value) return exported;
  // The export is of other settings, and another checkpoint may hold a model with other layers.
  return same(scopePaths(ports.value), scopePaths(exported.mapping)) ? exported : previewed.value;
});

function scopePaths({ scopes }: ModelMapping): string[] {
  return scopes.map(({ path }) => path);
}

/** The export that the screen stands for, once its mapping is there too. Only its files are offered. */
export const result = computed(() => {
  const job = matching.value;
  return job && (mapped.value || !job.review) ? job : null;
});

/** The export that is under way. One that has ended counts until its mapping has arrived. */
export const active = computed(() => {
  const { attempt } = history.value;
  const awaitsMapping = attempt === matching.value && !result.value && !mapped.error;
  return attempt && (isActive(attempt) || awaitsMapping) ? attempt : null;
});

export const cancelled = computed(() => {
  const { attempt } = history.value;
  return attempt?.state === "cancelled" && same(attempt.request, wanted.value) && !result.value;
});

/** The last export, where the screen stands for another. `outOfDate`: only because files have changed. */
export const superseded = computed(() => {
  const [job, request] = [made.value, wanted.value];
  if (!job || !request || same(job.request, request) || result.value?.review) return null;
  const checkpoint = settings.value.checkpoint ?? job.request.checkpoint;
  const { version, side_version } = job.request;
  const outOfDate = same(job.request, { ...request, checkpoint, version, side_version });
  return { job, outOfDate, isReviewed: review.value !== previewed.value };
});

/** Whether the tab's last refusal names this control as a remedy. */
export const advises = (control: string) => `${obstacle.value} ${result.value?.error}`.includes(`“${control}”`);

export const canExport = computed(() => {
  const weighted = run.value?.state === "ready" || settings.value.untrained || Boolean(run.value?.checkpoint);
  return hasModel.value && weighted && !active.value && !offline.value;
});
