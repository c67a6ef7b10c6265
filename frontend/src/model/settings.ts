/** The export's options as the form holds them, and their way to and from a request. */

import type { ExportRequest, Mapping, Run } from "../protocol";
import { formatDims, parseDims } from "./dims";

export interface Settings extends Omit<Required<ExportRequest>, "rename" | "shapes"> {
  /** As typed, by the model's own name of each input or output, like `shapes`. */
  rename: ReadonlyMap<string, string>;
  shapes: ReadonlyMap<string, string>;
}

export type Ports = Pick<Mapping, "inputs" | "outputs">;

export function defaultSettings({ id, checkpoint, signature }: Run, opset: number): Settings {
  const ports = { inputs: [], outputs: [], rename: new Map(), shapes: new Map() };
  return { run: id, checkpoint, signature, untrained: false, opset, optimize: true, verify: true, ...ports };
}

export function settingsOf(request: Required<ExportRequest>): Settings {
  const shapes = Object.entries(request.shapes).map(([name, dims]) => [name, formatDims(dims)] as const);
  return { ...request, rename: new Map(Object.entries(request.rename)), shapes: new Map(shapes) };
}

/** The part of the settings that decides which graph is exported, and so which inputs and outputs it has. */
export function graphRequest({ run, checkpoint, signature, inputs, outputs }: Settings): ExportRequest {
  return { run, checkpoint, signature, inputs, outputs };
}

/** Leaves out what was typed for inputs and outputs that a cut has since removed. Throws on a shape that is none. */
export function toRequest(settings: Settings, ports: Ports | null): Required<ExportRequest> {
  const names = ports && new Set([...ports.inputs, ...ports.outputs].map((port) => port.name));
  const typed = (texts: ReadonlyMap<string, string>) =>
    [...texts].filter(([name, text]) => text.trim() && names?.has(name) !== false);
  const rename = typed(settings.rename).flatMap(([old, text]) =>
    [text, text.trim()].includes(old) ? [] : [[old, text.trim()]],
  );
  const shapes = typed(settings.shapes).flatMap(([name, text]) => {
    const own = ports?.inputs.find((port) => port.name === name)?.shape ?? null;
    const { dims, error } = parseDims(text, own);
    if (!dims) throw new Error(`The shape of '${name}' cannot be used. ${error}`);
    return own && formatDims(dims) === formatDims(own) ? [] : [[name, dims]];
  });
  return { ...settings, rename: Object.fromEntries(rename), shapes: Object.fromEntries(shapes) };
}

/** Whether the settings still describe an export that was made. */
export function describes(settings: Settings, ports: Ports | null, made: Required<ExportRequest>): boolean {
  const essence = (request: Required<ExportRequest>) => {
    const { untrained, checkpoint, signature, inputs, outputs, rename, shapes, opset, optimize, verify } = request;
    const edits = [rename, shapes].map((record) => Object.entries(record).sort());
    return JSON.stringify([untrained || checkpoint, signature, inputs, outputs, edits, opset, optimize, verify]);
  };
  try {
    return essence(toRequest(settings, ports)) === essence(made);
  } catch {
    return false;
  }
}

/** The option `outputs` that gives the outputs of an export that was made. */
export function outputsOf(made: Pick<Required<ExportRequest>, "outputs" | "rename">, mapping: Mapping): string[] {
  if (made.outputs.length) return made.outputs;
  const original = new Map(Object.entries(made.rename).map(([old, renamed]) => [renamed, old]));
  return mapping.outputs.map(({ name }) => original.get(name) ?? name);
}
