/**
 * The plugin's routes, as functions. Each rejects with an `Error` whose message is fit to show.
 *
 * While TensorBoard is away, a request waits for it to come back. URLs are relative, and so work behind any prefix.
 */

import { signal } from "@preact/signals";
import type { RunQuestion } from "./model/settings";
import type {
  Command,
  Dims,
  ExportRequest,
  Held,
  JobStatus,
  Kind,
  MaxError,
  Refusal,
  Review,
  RunDetails,
  RunList,
} from "./protocol";

/** A page of another site cannot send these. */
const POST_HEADERS = { "Content-Type": "application/json", "X-Onnx-Names": "1" };
/** What a proxy answers for a server that is away. */
const PROXY_FAULTS = [502, 503, 504];
const RETRY_MS = 1000;

export const offline = signal(false);

async function reach(url: string, init: RequestInit): Promise<Response | null> {
  const response = await fetch(url, init).catch(() => null);
  init.signal?.throwIfAborted();
  return response && !PROXY_FAULTS.includes(response.status) ? response : null;
}

let comeback: Promise<void>;

async function awaitComeback(): Promise<void> {
  offline.value = true;
  do await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  while (!(await reach("index.js", { method: "HEAD", cache: "no-store" })));
  offline.value = false;
}

async function ask<T>(url: string, init: RequestInit): Promise<T> {
  const response = await reach(url, init);
  if (!response) {
    if (!offline.peek()) comeback = awaitComeback();
    await comeback;
    return ask(url, init);
  }
  const answer = await response.json().catch(() => null);
  init.signal?.throwIfAborted();
  if (isRefusal(answer)) throw new Error(answer.error);
  if (response.ok && answer) return answer;
  throw new Error(`TensorBoard answered with status ${response.status}. Its log may say why.`);
}

function isRefusal(answer: object | null): answer is Refusal {
  return Object.keys(answer ?? {}).join() === "error";
}

function get<T>(route: string, query: Record<string, string | boolean | null>, signal?: AbortSignal): Promise<T> {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== false);
  return ask(`${route}?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`, { signal });
}

function post<T>(route: string, body: object, signal?: AbortSignal): Promise<T> {
  return ask(route, { method: "POST", headers: POST_HEADERS, body: JSON.stringify(body), signal });
}

export const api = {
  runs: () => get<RunList>("runs", {}),
  run: (asked: RunQuestion) => get<RunDetails>("run", asked),
  outline: (run: string, signature: string | null) => get<Review>("outline", { run, signature }),
  dims: (input: string, text: string) => get<Dims>("dims", { input, text }),
  maxError: (text: string) => get<MaxError>("max_error", { text }),
  submit: (kind: Kind, request: Partial<ExportRequest>) => post<JobStatus>(kind, request),
  /** `attempt` is a job that made this export, and may have left what no other job can reuse. */
  held: (request: ExportRequest, attempt = "") => post<Held>(`held?attempt=${attempt}`, request),
  command: (request: ExportRequest) => post<Command>("command", request),
  cancel: (job: JobStatus) => post<JobStatus>("cancel", { job: job.id }),
  review: (url: string, signal: AbortSignal) => ask<Review>(url, { signal }),
};

export function isActive(job: JobStatus): boolean {
  return job.state === "queued" || job.state === "running";
}

/** Waits for a job to end, and reports each state before that. Aborting stops the waiting, not the job. */
export async function follow(
  kind: Kind,
  first: JobStatus,
  report: (job: JobStatus) => void,
  signal?: AbortSignal,
): Promise<JobStatus> {
  let job = first;
  while (isActive(job)) {
    report(job);
    const { id, revision, request } = job;
    // A TensorBoard that has restarted knows the job no more, but the request still means the same.
    job = await get<JobStatus>("job", { job: id, seen: String(revision) }, signal).catch(() => {
      signal?.throwIfAborted();
      return api.submit(kind, request);
    });
  }
  return job;
}
