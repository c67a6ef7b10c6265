/** The two kinds of state that do not follow from others: what the server answered, and what the window remembers. */

import { batch, computed, effect, type Signal, signal, untracked } from "@preact/signals";
import { keyOf } from "../model/values";

/** The server's answer to a question that follows from other state. One to an earlier question never passes for it. */
export class Answer<Q, A> {
  /** The last answer that came, to whichever question: for what may stay on the screen meanwhile. */
  readonly latest = signal<{ question: Q; value: A } | null>(null);
  private readonly settled = signal<{ key: string; value?: A; error?: string } | null>(null);
  private readonly key = computed(() => keyOf(this.question()));
  private readonly current = computed(() => (this.settled.value?.key === this.key.value ? this.settled.value : null));
  private abort = new AbortController();

  /** A question of null asks nothing. */
  constructor(
    private readonly question: () => Q | null,
    private readonly ask: (question: Q, signal: AbortSignal) => Promise<A>,
  ) {
    effect(() => {
      this.key.value;
      untracked(() => this.again());
    });
  }

  get value(): A | null {
    return this.current.value?.value ?? null;
  }

  get error(): string | null {
    return this.current.value?.error ?? null;
  }

  /** The present answer stays until the new one comes. */
  async again(): Promise<A | null> {
    this.abort.abort();
    this.abort = new AbortController();
    const [{ signal }, question, key] = [this.abort, this.question(), this.key.value];
    if (question === null) return null;
    try {
      const value = await this.ask(question, signal);
      if (signal.aborted) return value;
      batch(() => {
        this.latest.value = { question, value };
        this.settled.value = { key, value };
      });
      return value;
    } catch (error) {
      if (!signal.aborted) this.settled.value = { key, error: (error as Error).message };
      return null;
    }
  }
}

/** A value for each run that outlives a reload of this window, and that no other window shares. */
export function remembered<T>(name: string): Signal<Record<string, T>> {
  const key = `onnx_names ${name} ${location.pathname}`;
  const values = signal(JSON.parse(sessionStorage.getItem(key) ?? "{}"));
  effect(() => sessionStorage.setItem(key, JSON.stringify(values.value)));
  return values;
}
