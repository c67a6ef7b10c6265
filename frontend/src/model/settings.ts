/** The export's options as the form holds them, and their way to and from a request. */

import type { ExportRequest, ModelMapping, RunDetails } from "../protocol";
import { formatDims } from "./format";

export interface Settings extends Omit<ExportRequest, "rename" | "shapes"> {
  /** As typed, by the model's own name of each input or output, like `shapes`. */
  rename: ReadonlyMap<string, string>;
  shapes: ReadonlyMap<string, string>;
}

export type Ports = Pick<ModelMapping, "inputs" | "outputs">;

export function defaultSettings({ id, checkpoint, signature }: RunDetails, opset: number): Settings {
  const ports = { inputs: [], outputs: [], rename: new Map(), shapes: new Map() };
  return { run: id, checkpoint, signature, untrained: false, opset, optimize: true, verify: true, ...ports };
}

export function settingsOf(request: ExportRequest): Settings {
  return {
    ...request,
    rename: new Map(Object.entries(request.rename)),
    shapes: new Map(Object.entries(request.shapes)),
  };
}

/** The part of the settings that decides which graph is exported, and so which inputs and outputs it has. */
export function graphRequest({ run, checkpoint, signature, inputs, outputs }: Settings): Partial<ExportRequest> {
  return { run, checkpoint, signature, inputs, outputs };
}

/** Leaves out what was typed for inputs and outputs that a cut has since removed. */
export function toRequest(settings: Settings, ports: Ports | null): ExportRequest {
  const names = ports && new Set([...ports.inputs, ...ports.outputs].map((port) => port.name));
  const typed = (texts: ReadonlyMap<string, string>) =>
    [...texts].filter(([name, text]) => text.trim() && names?.has(name) !== false);
  const rename = typed(settings.rename).flatMap(([old, text]) =>
    [text, text.trim()].includes(old) ? [] : [[old, text.trim()]],
  );
  const shapes = typed(settings.shapes).filter(
    ([name, text]) => text !== formatDims(ports?.inputs.find((port) => port.name === name)?.shape ?? null),
  );
  return { ...settings, rename: Object.fromEntries(rename), shapes: Object.fromEntries(shapes) };
}

/** Whether the settings still describe an export that was made. */
export function describes(settings: Settings, ports: Ports | null, made: ExportRequest): boolean {
  const essence = (request: ExportRequest) => {
    const { untrained, checkpoint, signature, inputs, outputs, rename, shapes, opset, optimize, verify } = request;
    const edits = [rename, shapes].map((record) => Object.entries(record).sort());
    return JSON.stringify([untrained || checkpoint, signature, inputs, outputs, edits, opset, optimize, verify]);
  };
  return essence(toRequest(settings, ports)) === essence(made);
}

/** The option `outputs` that gives the outputs of an export that was made. */
export function outputsOf(made: Pick<ExportRequest, "outputs" | "rename">, mapping: ModelMapping): string[] {
  if (made.outputs.length) return made.outputs;
  const original = new Map(Object.entries(made.rename).map(([old, renamed]) => [renamed, old]));
  return mapping.outputs.map(({ name }) => original.get(name) ?? name);
}
