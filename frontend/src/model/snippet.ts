/** Python that reads one tensor of the exported file in ONNX Runtime. */

import type { ModelMapping, PortEntry } from "../protocol";
import { entryOf } from "./values";

/** JSON's escapes are a subset of Python's. */
const literal = (text: string) => JSON.stringify(text);
const isZip = (file: string) => file.endsWith(".zip");

const EXTENSIONS_DOMAIN = "ai.onnx.contrib";
const LOAD_EXTENSIONS = [
  "from onnxruntime_extensions import get_library_path",
  "",
  "options = ort.SessionOptions()",
  "options.register_custom_ops_library(get_library_path())",
];

/** `file` is the name of the download: an `.onnx` file, or a `.zip` of `model.onnx` with its external data. */
export function snippet(mapping: ModelMapping, file: string, tensor: string, perm?: number[]): string {
  const extensions = mapping.nodes.some((node) => node.domain === EXTENSIONS_DOMAIN);
  const isOutput = mapping.outputs.some((port) => port.name === tensor);
  return [
    "import numpy as np, onnx, onnxruntime as ort",
    ...(extensions ? LOAD_EXTENSIONS : [""]),
    ...(isZip(file) ? [`# Unpack ${literal(file)} into this folder first.`] : []),
    ...session(file, extensions, isOutput ? null : tensor),
    "feeds = {  # put your own data here",
    ...mapping.inputs.map((port) => `    ${literal(port.name)}: ${example(port, mapping)},`),
    "}",
    `value = session.run([${literal(tensor)}], feeds)[0]`,
    ...(perm ? [`value = value.transpose(${perm.join(", ")})  # into TensorFlow's layout`] : []),
  ].join("\n");
}

function session(file: string, extensions: boolean, extraOutput: string | null): string[] {
  const path = literal(isZip(file) ? "model.onnx" : file);
  const open = (model: string) => `session = ort.InferenceSession(${model}${extensions ? ", options" : ""})`;
  if (extraOutput === null) return [open(path)];
  const expose = `model.graph.output.add(name=${literal(extraOutput)})`;
  if (!isZip(file)) {
    return [`model = onnx.load(${path})`, expose, open("model.SerializeToString()")];
  }
  // A model over 2 GB cannot be serialized with its weights.
  return [
    `model = onnx.load(${path}, load_external_data=False)`,
    expose,
    'onnx.save(model, "tapped.onnx")',
    open('"tapped.onnx"'),
  ];
}

/** The sizes that verification ran with are known to fit the model, which 1 for every free dimension may not. */
function example(port: PortEntry, mapping: ModelMapping): string {
  const [smallest = {}] = [...(mapping.verification.inputs ?? [])].sort((a, b) => sumOfSizes(a) - sumOfSizes(b));
  const ones = (port.shape ?? [1]).map((dim) => (typeof dim === "number" ? dim : 1));
  const shape = `[${(entryOf(smallest, port.name) ?? ones).join(", ")}]`;
  if (port.dtype === "string") return `np.full(${shape}, "", object)`;
  return `np.zeros(${shape}, ${literal(port.dtype)})`;
}

function sumOfSizes(shapes: Record<string, number[]>): number {
  const sizes = Object.values(shapes).flat();
  return sizes.reduce((sum, size) => sum + size, 0);
}
