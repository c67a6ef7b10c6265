/**
 * Everything that crosses between the plugin's server and the page.
 *
 * URLs are relative to the frame's base, `data/plugin/onnx_names/`, and so work behind `--path_prefix`. Every POST
 * carries a JSON body and `POST_HEADERS`. Any route may answer with a `Refusal` instead.
 *
 * | route                                      | body            | answer    |
 * |--------------------------------------------|-----------------|-----------|
 * | GET  `runs`                                |                 | `RunList` |
 * | GET  `run?run=ID`                          |                 | `Run`     |
 * | GET  `outline?run=ID&signature`            |                 | `Review`  |
 * | POST `preview`                             | `ExportRequest` | `Job`     |
 * | POST `export`                              | `ExportRequest` | `Job`     |
 * | POST `command`                             | `ExportRequest` | `Command` |
 * | GET  `job?job=ID&seen=REVISION`            |                 | `Job`     |
 * | POST `cancel`                              | `{job: ID}`     | `Job`     |
 * | GET  `review?job=ID`                       |                 | `Review`  |
 * | GET  `download?job=ID&file=…`              |                 | a file    |
 *
 * `outline` answers at once, without TensorFlow, with a rough preview whose inputs and outputs may be empty; for an
 * imported run it gives the import's whole mapping. It is refused where only the worker can read the model.
 * `preview` gives the exact preview, and the first one starts the worker: post it as soon as a run is shown.
 * `job` with `seen` waits, for some seconds at most, until the job's revision passes that number.
 * Take download URLs from `Job.downloads` and `Run.downloads`.
 */

/** A page of another site cannot send these. */
export const POST_HEADERS = { "Content-Type": "application/json", "X-Onnx-Names": "1" } as const;

/**
 * An answer whose only key is `error`. What a user of the page can cause (a bad option, a run or job that is gone, a
 * full queue) has status 200, since browsers log any other as a fault of the page. 400: not this protocol.
 * 403: cross-site. 404: nothing to download. 405: the wrong method. 413: too large.
 */
export interface Refusal {
  /** The cause and the remedy, in plain text. */
  error: string;
}

// Runs

export interface RunList {
  /** Sorted by name. An experiment with `train` and `validation` runs is listed once. */
  runs: RunSummary[];
  /** The opsets that an export accepts. */
  opsets: { oldest: number; default: number; newest: number };
}

/**
 * - `ready`: it can be exported.
 * - `no_weights`: it shows its scopes, and can be exported `untrained`.
 * - `no_graph`: there is nothing to show.
 * - `not_tensorflow`: another framework's graph. It shows its scopes, and cannot be exported.
 * - `imported`: an ONNX model that was brought into TensorFlow. `outline` has its mapping; there is nothing to export.
 * - `unreadable`: its newest checkpoint is damaged, or its files cannot be read.
 *
 * A run that is `no_weights` or `unreadable` can still be exported with a checkpoint that the user picks.
 */
export type RunState = "ready" | "no_weights" | "no_graph" | "not_tensorflow" | "imported" | "unreadable";

export interface RunSummary {
  /** Opaque, and the same after TensorBoard restarts, so a link may hold it. */
  id: string;
  /** As TensorBoard names it. */
  name: string;
  state: RunState;
}

export interface Run extends RunSummary {
  /** What is missing and how to add it, in plain text that may hold code. Null where nothing is. */
  remedy: string | null;
  checkpoints: Checkpoint[];
  /** The id of the checkpoint to select. Null where there is none, or none that may be chosen for the user. */
  checkpoint: string | null;
  /** Why the user should look at that choice, such as `best.keras` beside `last.keras`. */
  checkpoint_note: string | null;
  /** The signatures or logged graphs to choose from. */
  signatures: string[];
  /** The one to select. */
  signature: string | null;
  /** Changes when the graph or the checkpoint to select does, and with that the preview. */
  version: string;
  /** This run's latest export that was not cancelled, finished or not: what to show after a reload of the page. */
  job: Job | null;
  /** The mapping of an imported run. Empty otherwise. */
  downloads: Download[];
}

export interface Checkpoint {
  /** Opaque. */
  id: string;
  /** Its path from the experiment's folder. */
  label: string;
  /** Why it is damaged, or may not be this run's. */
  problem: string | null;
}

// Jobs

/** A size, the name of a free dimension, or null for a free one. */
export type Dim = number | string | null;

/** Any other key is refused: a request can neither name a path nor grant trust. */
export interface ExportRequest {
  /** `RunSummary.id`. */
  run: string;
  /** `Checkpoint.id`. Default: `Run.checkpoint`. Ignored when `untrained`. */
  checkpoint?: string | null;
  /** One of `Run.signatures`. Default: `Run.signature`. */
  signature?: string | null;
  /** Use seeded initial weights. Default: false. */
  untrained?: boolean;
  /** Fixes or names dimensions, by the input's name before `rename`. */
  shapes?: Record<string, Dim[]>;
  /** Scope paths or tensors to cut the graph at. Default: the model's own. */
  inputs?: string[];
  /** Like `inputs`. They replace the model's outputs: to add one, list the others too. */
  outputs?: string[];
  /** New names of inputs and outputs, by their old ones. */
  rename?: Record<string, string>;
  /** Default: `RunList.opsets.default`. */
  opset?: number;
  /** Fuse across scopes. Default: true. */
  optimize?: boolean;
  /** Compare with TensorFlow. Default: true. */
  verify?: boolean;
}

export type JobState = "queued" | "running" | "done" | "failed" | "cancelled";

/** `start` is the wait for a new worker to import TensorFlow. The others are those of the export, in order. */
export type Stage = "start" | "load" | "convert" | "optimize" | "write" | "verify";

export interface Job {
  id: string;
  kind: "export" | "preview";
  /** Grows with every change. Pass it as `seen`. */
  revision: number;
  state: JobState;
  /** Null unless running. */
  stage: Stage | null;
  /** While queued: how many jobs go before it, the running one included. Null otherwise. */
  position: number | null;
  /** What was asked for, with every default filled in. */
  request: Required<ExportRequest>;
  /** The label of the checkpoint that it reads. */
  checkpoint: string | null;
  /** Why it failed, in plain text. */
  error: string | null;
  /** Whether `review` has its mapping: always when done, and for a failure that knows where it lies. */
  has_review: boolean;
  /** Whether it came from the cache. */
  cached: boolean;
  /** From the request to the end. Null until then. */
  seconds: number | null;
  /** Whether the run has since got a newer checkpoint, or this one changed. Checked by `run`; ask again on reload. */
  out_of_date: boolean;
  /** Of an export: all three when done, and no model when it failed with a mapping. */
  downloads: Download[];
}

export interface Download {
  file: "model" | "mapping" | "csv";
  /** Relative. The answer is an attachment. */
  url: string;
  /** The name that it is saved under. A model with external data comes as one `.zip`. */
  name: string;
  /** Null where it is made on request. */
  bytes: number | null;
}

export interface Command {
  /** The same export for a POSIX shell, quoted, to be run in the folder where TensorBoard was started. */
  command: string;
}

// The review of names

export interface Review {
  mapping: Mapping;
  findings: Finding[];
}

export interface Finding {
  /** A name that a framework made up, ops outside any scope, or a scope renamed to keep it unique. */
  kind: "unnamed" | "unscoped" | "renamed";
  /** What `names` holds. */
  target: "scope" | "input" | "output" | "op";
  /** One scope path, input or output, or all the ops outside any scope. */
  names: string[];
  /** One sentence. */
  message: string;
  /** The line of Python that would name it. */
  code: string;
}

// The mapping, exactly as `model.mapping.json` holds it. An op is TensorFlow's, a node is ONNX's, and a scope is a
// path such as `block/conv` ("" is outside any scope). A preview has no nodes, and nothing in it has a fate.

export interface Mapping {
  format: number;
  direction: "export" | "import";
  /** The graph's name. */
  name: string;
  source: Source;
  opset?: number;
  optimized?: boolean;
  inputs: Port[];
  outputs: Port[];
  /** In the order of computation, each parent before its children. */
  scopes: Scope[];
  /** In the order of computation. The graph's inputs are no ops. */
  ops: Op[];
  /** In the file's order, with the nodes of a subgraph after the node that holds it. */
  nodes: Node[];
  variables: Variable[];
  verification: Verification;
}

/**
 * `converted`: a node stands for it. `fused`: absorbed into a node that stands for another op. `folded`: a weight or
 * constant, or computed into one. `removed`: it does nothing at inference.
 */
export type Fate = "converted" | "fused" | "folded" | "removed";
export type Status = "passed" | "failed" | "skipped";

/** Null where the rank is unknown. */
export type Shape = Dim[] | null;

/** How far ONNX Runtime's value of one tensor is from TensorFlow's. */
export interface Check {
  status: Status;
  /** The largest difference, relative to the tensor's own scale. Null where shapes or finiteness differ. */
  error: number | null;
  /** The largest error that passes. */
  tolerance: number;
  /** Why it failed or was skipped, where the figures do not say. */
  reason?: string;
}

/** An input or output of the ONNX file. */
export interface Port {
  name: string;
  dtype: string;
  shape: Shape;
  /** TensorFlow's tensor, `op:index`. `ExportRequest.inputs` and `outputs` accept it. */
  tensor: string;
  scope: string;
  check?: Check;
}

/** A tensor made inside a scope and read outside it. */
export interface ScopeOutput {
  /** The tensor of the main graph that holds the value, or null when none does. */
  onnx: string | null;
  /** Transposes that tensor into TensorFlow's layout. */
  perm?: number[];
  /** TensorFlow's tensor, `op:index`. */
  tensor: string;
  dtype: string;
  shape: Shape;
  check?: Check;
}

export interface Scope {
  path: string;
  /** The Keras layer's class, where the source knows it. */
  type?: string;
  outputs: ScopeOutput[];
  /** The number of values in the variables of this scope and those below it. */
  parameters: number;
  fate?: Fate;
  /** The scopes whose nodes absorbed this one. */
  into?: string[];
  /** One sentence on why the scope has no node of its own. */
  reason?: string;
  /** In an import, TensorFlow's name scope for it, where TensorFlow forbids a character of the path. */
  name_scope?: string;
}

export interface Op {
  name: string;
  type: string;
  scope: string;
  fate?: Fate;
  /** With `Node.ops`, one relation. */
  nodes: string[];
  /** The tensors that it reads, each `op:index` or the `tensor` of an input. */
  inputs: string[];
  /** Of its first output, like `shape`. */
  dtype?: string;
  shape?: Shape;
  /** Why it cannot be converted. Only in the mapping of a refused export. */
  unsupported?: string;
}

export interface Node {
  name: string;
  type: string;
  scope: string;
  /** The ops that it came from: at least one. */
  ops: string[];
  /** ONNX tensor names, like `outputs`. */
  inputs: string[];
  outputs: string[];
  /** Of its first output, like `shape`. */
  dtype?: string;
  shape?: Shape;
  /** The `If`, `Loop` or `Scan` node whose subgraph holds it. */
  parent?: string;
  /** In an import, TensorFlow's name scope that holds its ops. */
  name_scope?: string;
}

export interface Variable {
  name: string;
  scope: string;
  dtype: string;
  shape: Shape;
  /** The initializers that hold it, or were computed from it. */
  initializers: string[];
}

/** Where the model came from. */
export interface Source {
  /** In a user's words: "Keras 3 model", "SavedModel", "TensorFlow 1.x graph", "ONNX model". */
  kind: string;
  /** The file or folder that gave the weights, relative to the experiment. Null for a live model or no weights. */
  checkpoint: string | null;
  signature?: string;
  untrained: boolean;
}

export interface Verification {
  status: Status;
  /** The first scope that differs ("" where only an output outside any scope does). */
  first_difference?: string;
  message?: string;
  /** The shapes of each set of inputs that was tried. */
  inputs?: Record<string, number[]>[];
}
