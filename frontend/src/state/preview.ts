/** A run's graph before any export: a rough outline at once, and the exact preview when the worker has it. */

import { batch, signal } from "@preact/signals";
import { api, follow } from "../api";
import type { ExportRequest, JobStatus, Review } from "../protocol";

export class Preview {
  readonly review = signal<Review | null>(null);
  /** The exact preview's mapping, which has the inputs and outputs under their own names. */
  readonly ports = signal<Review["mapping"] | null>(null);
  readonly error = signal<string | null>(null);
  readonly loading = signal(false);
  /** The worker's job, until it ends. */
  readonly pending = signal<JobStatus | null>(null);
  /** Settles when the latest `load` has. */
  settled: Promise<void> = Promise.resolve();
  private abort = new AbortController();
  private last: Partial<ExportRequest> | null = null;

  /**
   * `exact` is false for a run that the worker cannot read. What is shown stays meanwhile, as far as it is likely to
   * hold, so that each new checkpoint of a training does not empty the form under the user's hands.
   */
  load(request: Partial<ExportRequest>, exact: boolean): void {
    this.stop();
    const { signal } = this.abort;
    const differs = (key: keyof ExportRequest) => JSON.stringify(request[key]) !== JSON.stringify(this.last?.[key]);
    batch(() => {
      if (differs("signature")) this.review.value = null;
      if (differs("signature") || differs("inputs") || differs("outputs")) {
        this.ports.value = null;
        this.error.value = null;
      }
      this.loading.value = true;
    });
    this.last = request;
    const outline = this.loadOutline(request, signal);
    // An outline is refused where only the worker can read the model, which is no fault.
    if (exact) outline.catch(() => {});
    this.settled = (exact ? this.loadExact(request, signal) : outline)
      .catch((error: Error) => {
        if (!signal.aborted) this.error.value = error.message;
      })
      .then(() => {
        if (signal.aborted) return;
        this.loading.value = false;
        this.pending.value = null;
      });
  }

  stop(): void {
    this.abort.abort();
    this.abort = new AbortController();
    // To cancel a running job would cost the warm worker.
    const job = this.pending.value;
    if (job?.state === "queued") api.cancel(job).catch(() => {});
    this.pending.value = null;
  }

  private async loadOutline({ run = "", signature, outputs }: Partial<ExportRequest>, signal: AbortSignal) {
    if (outputs?.length || this.ports.value) return;
    const outline = await api.outline(run, signature ?? null);
    if (!signal.aborted && !this.ports.value) this.review.value = outline;
  }

  private async loadExact(request: Partial<ExportRequest>, signal: AbortSignal) {
    const job = await follow(await api.preview(request), signal, (pending) => {
      this.pending.value = pending;
    });
    const review = job.has_review ? await api.review(job) : null;
    signal.throwIfAborted();
    batch(() => {
      if (review) this.review.value = review;
      this.ports.value = review?.mapping ?? null;
      this.error.value = job.error;
    });
  }
}
