// Written by `python -m scripts.write_protocol` from plugin/protocol.py, mapping/review.py, mapping/schema.py. Edit those.

export type Kind = "export" | "preview";

export type JobState = "queued" | "running" | "done" | "failed" | "cancelled";

/** docs/tab.md says what each one allows. */
export type RunState = "ready" | "no_weights" | "no_graph" | "not_tensorflow" | "imported" | "unreadable";

/**
 * With its versions, this is an export as a value: it stands for the same files whenever it is sent.
 *
 * With `compared`, it is a comparison, whose model is that file with the run's names.
 * Any other key is refused, so a request can neither name a path nor grant trust.
 */
export interface ExportRequest {
  run: string;
  /** An id. null takes the run's newest. */
  checkpoint: string | null;
  /** `RunDetails.version`. null takes the files as they are now. */
  version: string | null;
  /** The id of an ONNX file, to hold against the run in place of an export. */
  compared: string | null;
  /** The id of an `.npz` file. */
  sample: string | null;
  /** `RunDetails.side_version`. It counts only beside a `version`. */
  side_version: string;
  signature: string | null;
  untrained: boolean;
  averaged: boolean | null;
  /** Inputs that the model does not describe, each as `NAME=DIMS[:DTYPE]`. */
  declared: string[];
  /** Dimensions as the user typed them, by the input's name before `rename`. */
  shapes: Record<string, string>;
  /** Other types for inputs, by the same names. */
  dtypes: Record<string, string>;
  /** Inputs and outputs, by the same names. */
  channels_first: string[];
  inputs: string[];
  outputs: string[];
  rename: Record<string, string>;
  metadata: Record<string, string>;
  extensions: boolean;
  precision: "float16" | "int8" | null;
  /** As the user typed it: `0.01` or `1%`. Empty for the default. */
  max_error: string;
  keep_float: string[];
  profile: boolean;
  opset: number;
  optimize: boolean;
  verify: boolean;
}

export interface CancelRequest {
  job: string;
}

export interface Download {
  /** `model`, `mapping` or `csv`. */
  file: string;
  url: string;
  /** The name that it is saved under. */
  name: string;
  /** null where it is made on request. */
  bytes: number | null;
}

/** A setting that only the user can decide, and that the page offers as a list. */
export interface Choice {
  option: "signature" | "averaged";
  /** The likeliest first. */
  candidates: (string | boolean)[];
}

export interface Count {
  done: number;
  /** The most steps that it may take. */
  total: number;
}

export interface JobStatus {
  /** A secret of the page that asked for the job, so no other can cancel it. */
  id: string;
  /** What was asked for, with the checkpoint and its version filled in. */
  request: ExportRequest;
  /** The label of the checkpoint that it reads. */
  checkpoint: string | null;
  /** Grows with every change. */
  revision: number;
  state: JobState;
  /** While it runs: `start` until the worker has imported TensorFlow, and then the stages of an export. */
  stage: string | null;
  /** How far a long stage is. */
  step: Count | null;
  /** While it is queued: how many jobs go before it, the running one included. */
  position: number | null;
  /** From the request to the end. */
  seconds: number | null;
  error: string | null;
  /** Set where that is why it failed. */
  choice: Choice | null;
  warning: string | null;
  /** The URL of its `Review`: always when done, and for a failure that knows where it lies. */
  review: string | null;
  cached: boolean;
  downloads: Download[];
}

export interface Held {
  /** Done, if the cache holds the export. */
  job: JobStatus | null;
}

export interface RunSummary {
  /** Opaque, and the same after TensorBoard restarts, so a link may hold it. */
  id: string;
  name: string;
  state: RunState;
}

export interface RunList {
  runs: RunSummary[];
  opsets: number[];
  default_opset: number;
  /** The default of each precision. */
  max_errors: Record<string, number>;
}

export interface CheckpointEntry {
  id: string;
  label: string;
  /** Why it is damaged, or may not be this run's. */
  problem: string | null;
}

export interface FileEntry {
  id: string;
  label: string;
}

/** A run as it is now, for the checkpoint, the signature and the other files that were asked for. */
export interface RunDetails extends RunSummary {
  /** What is missing, and how to add it. */
  remedy: string | null;
  checkpoints: CheckpointEntry[];
  /** The id of the newest checkpoint, or of the likeliest where that is in doubt. */
  newest: string | null;
  /** Why it is in doubt, such as `best.keras` beside `last.keras`. */
  doubt: string | null;
  /** The id that was asked for, even if it is gone, or else the newest. */
  checkpoint: string | null;
  /** Why that checkpoint may not be of the graph that was logged last. */
  note: string | null;
  /** Those that are known without TensorFlow. A preview may add more. */
  signatures: string[];
  signature: string | null;
  /** Changes when the files of that graph or checkpoint do, or the code that TensorBoard may run. */
  version: string;
  onnx_files: FileEntry[];
  samples: FileEntry[];
  /** Changes when the ONNX file or the sample that was asked for does. Empty where neither was. */
  side_version: string;
  /** The mapping of an imported run. */
  downloads: Download[];
}

export interface Review {
  mapping: ModelMapping;
  findings: Finding[];
}

/** A typed shape, as an export reads it. */
export interface Dims {
  dims: (number | string | null)[];
}

/** A typed limit, as an export reads it. */
export interface MaxError {
  max_error: number | null;
}

export interface Command {
  command: string;
}

/** What any route may answer in place of its own type. */
export interface Refusal {
  error: string;
}

export interface Finding {
  kind: "unnamed" | "unscoped" | "renamed";
  target: "scope" | "input" | "output" | "op";
  /** One scope path, input or output, or ops that follow each other outside any scope. */
  names: string[];
  message: string;
  /** The line of Python that would name it. */
  code: string;
}

export type Fate = "converted" | "fused" | "folded" | "removed";

export type Status = "passed" | "failed" | "skipped";

/** `int8 weights` is float arithmetic on weights that are stored as int8. `mixed` is a scope whose parts differ. */
export type ScopePrecision = "float64" | "float32" | "float16" | "int8" | "float16 weights" | "int8 weights" | "mixed";

/** Sizes, names of free dimensions, or null for a free one. null as a whole where the rank is unknown. */
export type Shape = (number | string | null)[] | null;

/** How far ONNX Runtime's value of one tensor is from TensorFlow's. */
export interface Check {
  status: Status;
  /**
   * The largest difference, relative to the tensor's own scale. null where shapes or finiteness differ.
   * In a comparison that has a `max_error`, the norm of the difference over the tensor's norm.
   */
  error: number | null;
  tolerance: number;
  reason?: string;
}

/** An input or output of the ONNX file. */
export interface PortEntry {
  name: string;
  dtype: string;
  shape: Shape;
  /** TensorFlow's tensor, `op:index`. The options `inputs` and `outputs` accept it. */
  tensor: string;
  /** The model's own type, where the file takes another and casts it. */
  own_dtype?: string;
  scope: string;
  check?: Check;
  /** In a comparison, the model's own name for it. A port of the file that pairs with none has an empty `tensor`. */
  paired_with?: string;
  /** Transposes it into TensorFlow's layout. */
  perm?: number[];
}

/** A tensor made inside a scope and read outside it. */
export interface ScopeOutput {
  /** The tensor of the main graph that holds the value, or null when none does. */
  onnx: string | null;
  /** Transposes that tensor into TensorFlow's layout. */
  perm?: number[];
  /**
   * In a comparison where `onnx` is null, the tensor that stands in its place and that `check` is about. It has
   * other values, or the same in a form that no transposing undoes, such as int8.
   */
  counterpart?: string;
  tensor: string;
  dtype: string;
  shape: Shape;
  check?: Check;
}

/** Listed in the order of computation, each parent before its children. */
export interface ScopeEntry {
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
  /** Under the option `precision`, for each scope that computes with floats. */
  precision?: ScopePrecision;
  /** One sentence on why that is not the precision that was asked for. */
  precision_reason?: string;
  /**
   * The error that this scope adds by itself, apart from what it inherits: the norm of a difference over the norm
   * of the value. A scope with scopes below it has the largest of theirs and its own. Larger means more to blame.
   */
  added_error?: number;
  /** With `profile`, the microseconds of one run that are spent in its nodes and those of the scopes below it. */
  time_us?: number;
}

/** Listed in the order of computation. The graph's inputs are no ops. */
export interface OpEntry {
  name: string;
  type: string;
  scope: string;
  fate?: Fate;
  nodes: string[];
  /** The tensors that it reads, each `op:index` or the `tensor` of an input. */
  inputs: string[];
  dtype?: string;
  /** Of its first output, like `dtype`. */
  shape?: Shape;
  /** Why it cannot be converted. Only in the mapping of a refused export. */
  unsupported?: string;
}

/** Listed in the file's order, with the nodes of a subgraph after the node that holds it. */
export interface NodeEntry {
  name: string;
  type: string;
  /** Only where it is not ONNX's default one. The nodes of onnxruntime-extensions have `ai.onnx.contrib`. */
  domain?: string;
  scope: string;
  ops: string[];
  inputs: string[];
  outputs: string[];
  dtype?: string;
  shape?: Shape;
  /** By output, where that is in another layout than TensorFlow's: what transposes it into TensorFlow's. */
  perms?: Record<string, number[]>;
  /** The `If`, `Loop` or `Scan` node whose subgraph holds it. */
  parent?: string;
  /** In an import, TensorFlow's name scope that holds its ops. */
  name_scope?: string;
  /** In a comparison, its name in the file that was given, where it had one and has another now. */
  original_name?: string;
  /**
   * With `profile`, its microseconds in one run, without those of its subgraphs' nodes. Of nodes that ONNX Runtime
   * runs as one, the heaviest has the time and the others have 0.
   */
  time_us?: number;
}

export interface VariableEntry {
  name: string;
  scope: string;
  dtype: string;
  shape: Shape;
  /** The initializers that hold it, or were computed from it. */
  initializers: string[];
}

/** Where the model came from. No absolute path. */
export interface Source {
  /** In a user's words: "Keras 3 model", "SavedModel", "TensorFlow 1.x graph", "ONNX model". */
  kind: string;
  /** The file or folder that gave the weights, relative to the experiment. null for a live model or no weights. */
  checkpoint: string | null;
  signature?: string;
  /** All that the option `signature` can choose inside this model or graph, where there are several. */
  signatures?: string[];
  /** Whether moving averages were taken, where the checkpoint holds them beside its weights. */
  averaged?: boolean;
  untrained: boolean;
  /** Only in a preview: why an export with the same options would be refused, such as that it needs a cut. */
  refusal?: string;
}

export interface Verification {
  status: Status;
  /** The first scope that differs ("" where only an output outside any scope does). */
  first_difference?: string;
  message?: string;
  /** The shapes of each set of inputs that was tried. */
  inputs?: Record<string, number[]>[];
  /** The largest error of an output, with both sides run from the inputs. null where it is not a number. */
  error?: number | null;
  /** What ran the model apart from our own reading of it. It completes "held against ...". null if nothing did. */
  reference?: string | null;
  /** Why nothing did, as a sentence. */
  no_reference?: string;
}

/** What is wrong with a compared file, where values can tell. */
export interface Cause {
  kind: "other_checkpoint" | "swapped_inputs" | "swapped_outputs" | "training_mode" | "unrelated";
  /** The checkpoint that the file holds, the file's ports that are swapped, or the scopes that are in training. */
  names: string[];
  message: string;
}

export interface Comparison {
  /** The name of the compared file, without its folder. */
  file: string;
  inferred_from: "values";
  /** The limit for each output's error, as a ratio of norms. null where the file was held to rounding alone. */
  max_error: number | null;
  causes: Cause[];
  /** The scopes that the first difference may lie in: `first_difference`, and those that the file joins with it. */
  suspects: string[];
  /** Whether the file keeps weights in other files. */
  external_data: boolean;
  /** How many nodes no scope was found for. They have no `ops`, and the ops that they may stand for have no fate. */
  unplaced_nodes: number;
}

/** ONNX Runtime's time for the file, in a session with its usual optimizations. */
export interface Profile {
  /** The microseconds of one run, which the times of all nodes add up to. */
  time_us: number;
  runs: number;
  /** The shapes that were timed. */
  inputs: Record<string, number[]>;
}

/** How far an output is from the float file's. */
export interface OutputError {
  name: string;
  /** The norm of the difference over the output's norm. For integers, booleans and text, the share that changed. */
  error: number;
  /** For a classifier's output, the share of rows whose top class changed, from 0 to 1. */
  top_class_changed?: number;
}

/** What the option `precision` gained and cost, beside the float file. */
export interface PrecisionReport {
  type: "float16" | "int8";
  max_error: number;
  /** The largest of the outputs' errors. */
  error: number;
  outputs: OutputError[];
  measured_on: "sample" | "generated";
  measured_rows: number;
  /** The other rows of the sample, which gave int8 its ranges. With 0, int8 is only how weights are stored. */
  calibration_rows: number;
  bytes: number;
  float_bytes: number;
  /** Of one run in ONNX Runtime. Only under the option `profile`, like `float_seconds`. */
  seconds?: number;
  float_seconds?: number;
  /** What the user should know, as whole sentences. */
  note?: string;
}

export interface ModelMapping {
  format: number;
  direction: "export" | "import" | "compare";
  name: string;
  source: Source;
  opset?: number;
  optimized?: boolean;
  /** The user's entries of the file's `metadata_props`. */
  metadata?: Record<string, string>;
  precision?: PrecisionReport;
  inputs: PortEntry[];
  outputs: PortEntry[];
  scopes: ScopeEntry[];
  ops: OpEntry[];
  nodes: NodeEntry[];
  variables: VariableEntry[];
  verification: Verification;
  /** Only where `direction` is "compare". Ports and nodes then have the file's names. */
  comparison?: Comparison;
  profile?: Profile;
}
