/** The run that is shown: what it holds, the user's settings for it, and its export. */

import { batch, computed, signal } from "@preact/signals";
import { api, follow, isActive } from "../api";
import { defaultSettings, describes, graphRequest, type Settings, settingsOf, toRequest } from "../model/settings";
import type { JobStatus, Review, RunDetails } from "../protocol";
import { Preview } from "./preview";

export interface Result {
  job: JobStatus;
  review: Review | null;
}

export class ChosenRun {
  readonly run;
  readonly settings;
  readonly preview = new Preview();
  /** The export under way. "asking" until the server has taken it. */
  readonly active = signal<JobStatus | "asking" | null>(null);
  /** Why the last request got no answer, or was refused before it became a job. */
  readonly error = signal<string | null>(null);
  readonly cancelled = signal(false);
  private readonly finished = signal<Result | null>(null);
  private readonly abort = new AbortController();
  /** Whether the checkpoint was picked over the default. Training may make it the default for a while. */
  private picked: boolean;

  /** The last export that ended, unless it is of another signature than the chosen one. */
  readonly result = computed(() => {
    const result = this.finished.value;
    const chosen = this.settings.value.signature;
    return chosen === null || result?.job.request.signature === chosen ? result : null;
  });
  readonly review = computed(() => this.result.value?.review ?? this.preview.review.value);
  /** Why the model could not be exported or read. It names its remedies by their flags. */
  readonly refusal = computed(() => this.result.value?.job.error ?? this.preview.error.value ?? "");
  readonly changedSinceExport = computed(() => {
    const made = this.result.value?.job.request;
    return made !== undefined && !describes(this.settings.value, this.preview.ports.value, made);
  });
  /** A run that is not ready may still offer checkpoints, such as older ones than its damaged newest. */
  readonly hasModel = computed(() => {
    const { state, checkpoints } = this.run.value;
    return state === "ready" || state === "no_weights" || (state === "unreadable" && checkpoints.length > 0);
  });
  readonly canExport = computed(() => {
    const { checkpoint, untrained } = this.settings.value;
    const weighted = this.run.value.state === "ready" || untrained || checkpoint !== null;
    return this.hasModel.value && weighted && !this.active.value;
  });

  constructor(run: RunDetails, opset: number) {
    this.run = signal(run);
    this.settings = signal(run.job ? restored(run, run.job) : defaultSettings(run, opset));
    this.picked = this.settings.value.checkpoint !== run.checkpoint;
    this.loadPreview();
    const { job } = run;
    if (job) this.attend(async () => job);
  }

  change(changes: Partial<Settings>): void {
    const entries = Object.entries(changes) as [keyof Settings, unknown][];
    if (entries.every(([key, value]) => this.settings.value[key] === value)) return;
    const before = JSON.stringify(graphRequest(this.settings.value));
    const { checkpoint = this.settings.value.checkpoint } = changes;
    if (checkpoint !== this.settings.value.checkpoint) this.picked = checkpoint !== this.run.value.checkpoint;
    this.settings.value = { ...this.settings.value, ...changes };
    if (JSON.stringify(graphRequest(this.settings.value)) !== before) this.loadPreview();
  }

  export(changes: Partial<Settings> = {}): void {
    if (!this.canExport.value) return;
    this.change(changes);
    this.attend(async () => api.export(await this.request()));
  }

  async command(): Promise<string> {
    return (await api.command(await this.request())).command;
  }

  /** Whether the result had ended before the run was chosen. */
  showsEarlierExport(): boolean {
    const { job } = this.run.value;
    return job !== null && !isActive(job) && job.id === this.result.value?.job.id;
  }

  cancel(): void {
    const job = this.active.value;
    if (job && job !== "asking") api.cancel(job).catch((error) => this.report(error));
  }

  /** Takes in what the run holds now. A user who picked no other checkpoint moves on to the new one. */
  update(run: RunDetails): void {
    const before = this.run.value;
    const { checkpoint, signature, untrained } = this.settings.value;
    const keepCheckpoint = this.picked && run.checkpoints.some(({ id }) => id === checkpoint);
    const result = this.finished.value;
    batch(() => {
      this.run.value = run;
      if (result && run.job?.id === result.job.id) {
        this.finished.value = { ...result, job: { ...result.job, out_of_date: run.job.out_of_date } };
      }
      this.change({
        checkpoint: keepCheckpoint ? checkpoint : run.checkpoint,
        signature: signature !== null && run.signatures.includes(signature) ? signature : run.signature,
        untrained: untrained && run.state === before.state,
      });
      if (run.state !== before.state || run.version !== before.version || this.preview.error.value) this.loadPreview();
    });
    const { job } = run;
    if (job && !this.active.value && job.id !== result?.job.id && this.error.value) this.attend(async () => job);
  }

  close(): void {
    this.abort.abort();
    this.preview.stop();
  }

  private loadPreview(): void {
    const { state } = this.run.value;
    if (state === "no_graph" || (state === "unreadable" && this.settings.value.checkpoint === null)) return;
    this.preview.load(graphRequest(this.settings.value), this.hasModel.value);
  }

  private async request() {
    const settings = this.settings.value;
    if (settings.rename.size || settings.shapes.size) await this.preview.settled;
    return toRequest(settings, this.preview.ports.value);
  }

  /** Follows an export to its end, and shows its result. */
  private async attend(start: () => Promise<JobStatus>): Promise<void> {
    batch(() => {
      this.active.value = "asking";
      this.error.value = null;
      this.cancelled.value = false;
    });
    try {
      const job = await follow(await start(), this.abort.signal, (active) => {
        this.active.value = active;
      });
      const review = job.has_review ? await api.review(job) : null;
      batch(() => {
        if (job.state === "cancelled") this.cancelled.value = true;
        else this.finished.value = { job, review };
        this.active.value = null;
      });
    } catch (error) {
      this.report(error as Error);
      this.active.value = null;
    }
  }

  private report(error: Error): void {
    this.error.value = error.message;
  }
}

/** The settings of the run's last export, but with the newest checkpoint where that export is out of date. */
function restored(run: RunDetails, job: JobStatus): Settings {
  const settings = settingsOf(job.request);
  const stale = job.out_of_date && !isActive(job);
  const gone = !settings.untrained && !run.checkpoints.some(({ id }) => id === settings.checkpoint);
  return stale || gone
    ? { ...settings, checkpoint: run.checkpoint, untrained: run.state === "no_weights" && settings.untrained }
    : settings;
}
