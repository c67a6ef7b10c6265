/** A run's graph before any export: a rough outline at once, and the exact preview when the worker has it. */

import { computed, effect, signal } from "@preact/signals";
import { api, follow } from "../api";
import { graphOf, inForce, type Ports } from "../model/settings";
import { same } from "../model/values";
import type { ExportRequest, JobStatus } from "../protocol";
import { Answer } from "./answer";
import { hasModel, look, offer, run, runId, settings } from "./runs";

export const graph = computed(
  () => run.value && graphOf({ ...settings.value, run: run.value.id, signature: run.value.signature }),
);

/** It is refused where only the worker can read the model, which is no fault. */
export const outline = new Answer(
  () => {
    const details = run.value;
    if (!details || details.state === "no_graph") return null;
    return { run: details.id, signature: details.signature, version: hasModel.value || details.version };
  },
  ({ run, signature }) => api.outline(run, signature),
);

/** The worker's job for the preview, until it ends. */
export const previewJob = signal<JobStatus | null>(null);

export const preview = new Answer(() => {
  if (!look.value || !graph.value || !hasModel.value) return null;
  const { untrained, averaged, extensions } = inForce(settings.value);
  const { checkpoint, version } = look.value;
  return { ...graph.value, checkpoint, version, untrained, averaged, extensions };
}, askOrLookAgain);

/** Training may have replaced the checkpoint that the page last saw. A new look then asks anew, and no error shows. */
async function askOrLookAgain(request: Partial<ExportRequest>, signal: AbortSignal) {
  try {
    return await askForPreview(request, signal);
  } catch (error) {
    if (!signal.aborted) await look.again();
    throw error;
  }
}

async function askForPreview(request: Partial<ExportRequest>, signal: AbortSignal) {
  let job = await api.submit("preview", request);
  const report = (active: JobStatus) => {
    job = active;
    previewJob.value = active;
  };
  try {
    job = await follow("preview", job, report, signal);
  } finally {
    if (previewJob.value?.id === job.id) previewJob.value = null;
    // To cancel a running job would cost the warm worker.
    if (job.state === "queued") api.cancel(job).catch(() => {});
  }
  signal.throwIfAborted();
  if (job.choice) offer(job);
  if (!job.review) throw new Error([job.error, job.warning].filter(Boolean).join("\n"));
  const review = await api.review(job.review, signal);
  return { review, refusal: job.error ?? review.mapping.source.refusal, warning: job.warning };
}

/** Why an export of this graph would be refused, as far as that is known before the click. */
export const obstacle = computed(() => preview.error ?? preview.value?.refusal ?? null);

/** The preview of this graph with any checkpoint, so that training does not empty the form under the user's hands. */
export const ports = computed(() => {
  const last = preview.latest.value;
  const fits = last && graph.value && same({ ...last.question, ...graph.value }, last.question);
  return fits && !preview.error ? last.value.review.mapping : null;
});

export const portsAreSettled = computed(() => ports.value !== null || preview.error !== null);

/** Waits for the preview. Null if it fails, or if the user turns to another run. */
export function settledPorts(id: string): Promise<Ports | null> {
  return new Promise((resolve) => {
    effect(function (this: { dispose: () => void }) {
      if (id === runId.value && hasModel.value && !portsAreSettled.value) return;
      resolve(id === runId.value ? ports.value : null);
      this.dispose();
    });
  });
}

/** A cut that is on its way, or mistyped, leaves the last tree standing, in which the user can look for names. */
export const previewed = computed(() => {
  const last = preview.latest.value;
  const fits = last?.question.run === graph.value?.run && last?.question.signature === graph.value?.signature;
  return (fits && hasModel.value && last?.value.review) || outline.value;
});
