/** The log folder's runs, and which one is shown. */

import { batch, signal } from "@preact/signals";
import { api } from "../api";
import type { RunList } from "../protocol";
import { ChosenRun } from "./chosenRun";

export const runList = signal<RunList | null>(null);
export const runId = signal<string | null>(null);
/** Null while the run of `runId` loads. */
export const chosen = signal<ChosenRun | null>(null);
export const runsError = signal<string | null>(null);

/** A TensorBoard that has just started may not have read any run yet, and does not tell when it has. */
const RETRY_MS = 1000;
let retry: ReturnType<typeof setTimeout> | undefined;

/** Lists the runs again. Shows `wanted` if it is among them, else the run shown now, else the first exportable one. */
export async function refreshRuns(wanted?: string): Promise<void> {
  try {
    const list = await api.runs();
    const preferences = [
      ({ id }) => id === wanted,
      ({ id }) => id === runId.value,
      ({ state }) => state === "ready",
      ({ state }) => state !== "no_graph" && state !== "unreadable",
      () => true,
    ] satisfies Parameters<typeof list.runs.find>[0][];
    runList.value = list;
    clearTimeout(retry);
    if (!list.runs.length) retry = setTimeout(refreshRuns, RETRY_MS, wanted);
    await chooseRun(preferences.map((test) => list.runs.find(test)).find(Boolean)?.id ?? null);
  } catch (error) {
    runsError.value = (error as Error).message;
  }
}

export async function chooseRun(id: string | null): Promise<void> {
  batch(() => {
    runsError.value = null;
    if (id === runId.value) return;
    chosen.value?.close();
    chosen.value = null;
    runId.value = id;
  });
  if (id === null || !runList.value) return;
  try {
    const run = await api.run(id);
    if (id !== runId.value) return;
    if (chosen.value) chosen.value.update(run);
    else chosen.value = new ChosenRun(run, runList.value.default_opset);
  } catch (error) {
    if (id === runId.value) runsError.value = (error as Error).message;
  }
}
