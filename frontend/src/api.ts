/** The plugin's routes, as functions. Each rejects with an `Error` whose message is fit to show. */

import type { Command, Dims, ExportRequest, JobStatus, Refusal, Review, RunDetails, RunList } from "./protocol";

/** A page of another site cannot send these. */
const POST_HEADERS = { "Content-Type": "application/json", "X-Onnx-Names": "1" };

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
  run: (run: string) => get<RunDetails>("run", { run }),
  outline: (run: string, signature: string | null) => get<Review>("outline", { run, signature }),
  dims: (input: string, text: string) => get<Dims>("dims", { input, text }),
  preview: (request: Partial<ExportRequest>) => post<JobStatus>("preview", request),
  export: (request: ExportRequest) => post<JobStatus>("export", request),
  command: (request: ExportRequest) => post<Command>("command", request),
  cancel: (job: JobStatus) => post<JobStatus>("cancel", { job: job.id }),
  review: (job: JobStatus) => get<Review>("review", { job: job.id }),
};

export function isActive(job: JobStatus): boolean {
  return job.state === "queued" || job.state === "running";
}

/** Waits for a job to end, and reports each state before that. Aborting stops the waiting, not the job. */
export async function follow(
  first: JobStatus,
  signal: AbortSignal,
  report?: (job: JobStatus) => void,
): Promise<JobStatus> {
  let job = first;
  signal.throwIfAborted();
  while (isActive(job)) {
    report?.(job);
    job = await get<JobStatus>("job", { job: job.id, seen: String(job.revision) }, signal);
    signal.throwIfAborted();
  }
  return job;
}
