/** The plugin's routes, as functions. Each rejects with an `Error` whose message is fit to show. */

import type { Command, ExportRequest, Job, Refusal, Review, Run, RunList } from "./protocol";
import { POST_HEADERS } from "./protocol";

async function ask<T>(url: string, init: RequestInit): Promise<T> {
  const response = await fetch(url, init).catch(() => {
    throw new Error("TensorBoard does not answer. Check that it is still running, then try again.");
  });
  const answer = await response.json().catch(() => null);
  if (isRefusal(answer)) throw new Error(answer.error);
  if (response.ok && answer) return answer;
  throw new Error(`TensorBoard answered with status ${response.status}. Its log may say why.`);
}

function isRefusal(answer: object | null): answer is Refusal {
  return Object.keys(answer ?? {}).join() === "error";
}

function get<T>(route: string, query: Record<string, string | null>, signal?: AbortSignal): Promise<T> {
  const given = Object.entries(query).filter((pair): pair is [string, string] => pair[1] !== null);
  return ask(`${route}?${new URLSearchParams(given)}`, { signal });
}

function post<T>(route: string, body: object): Promise<T> {
  return ask(route, { method: "POST", headers: POST_HEADERS, body: JSON.stringify(body) });
}

export const api = {
  runs: () => get<RunList>("runs", {}),
  run: (run: string) => get<Run>("run", { run }),
  outline: (run: string, signature: string | null) => get<Review>("outline", { run, signature }),
  preview: (request: ExportRequest) => post<Job>("preview", request),
  export: (request: ExportRequest) => post<Job>("export", request),
  command: (request: ExportRequest) => post<Command>("command", request),
  cancel: (job: Job) => post<Job>("cancel", { job: job.id }),
  review: (job: Job) => get<Review>("review", { job: job.id }),
};

export function isActive(job: Job): boolean {
  return job.state === "queued" || job.state === "running";
}

/** Waits for a job to end, and reports each state before that. Aborting stops the waiting, not the job. */
export async function follow(first: Job, signal: AbortSignal, report?: (job: Job) => void): Promise<Job> {
  let job = first;
  signal.throwIfAborted();
  while (isActive(job)) {
    report?.(job);
    job = await get<Job>("job", { job: job.id, seen: String(job.revision) }, signal);
    signal.throwIfAborted();
  }
  return job;
}
