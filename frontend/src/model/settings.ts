/** The side bar's settings, and the export that they stand for. Both are plain values, compared by what they hold. */

import type { ExportRequest, ModelMapping, RunDetails } from "../protocol";
import { formatDims } from "./format";

/** A null leaves the choice to the server. For `checkpoint`, that means whichever is the newest at the time. */
export interface Settings extends Omit<ExportRequest, "run" | "version" | "opset"> {
  opset: number | null;
}

export type Ports = Pick<ModelMapping, "inputs" | "outputs">;

/** These name the parts of one graph, which another does not have. */
export const NO_EDITS = { declared: [], inputs: [], outputs: [], rename: {}, shapes: {} };

export const DEFAULTS: Settings = {
  checkpoint: null,
  signature: null,
  untrained: false,
  averaged: null,
  ...NO_EDITS,
  opset: null,
  optimize: true,
  verify: true,
};

/** What was typed for a port, whose name may be `constructor`. */
export function typedFor(texts: Record<string, string>, name: string): string | undefined {
  return Object.hasOwn(texts, name) ? texts[name] : undefined;
}

/** The part of an export that decides its graph, and so its inputs and outputs, whichever weights it has. */
export function graphOf(request: Omit<Settings, "opset"> & { run: string }) {
  const { run, signature, declared, inputs, outputs } = request;
  return { run, signature, declared, inputs, outputs };
}

/** Leaves out what changes nothing, and what was typed for inputs and outputs that a cut has since removed. */
export function toRequest(settings: Settings, run: RunDetails, ports: Ports | null, opset: number): ExportRequest {
  const names = ports && new Set([...ports.inputs, ...ports.outputs].map((port) => port.name));
  const ownShape = (name: string) => formatDims(ports?.inputs.find((port) => port.name === name)?.shape ?? null);
  const edits = (texts: Record<string, string>, own: (name: string) => string) =>
    Object.fromEntries(
      Object.entries(texts)
        .filter(([name, text]) => names?.has(name) !== false && text !== own(name))
        .map(([name, text]) => [name, text.trim()] as const)
        .filter(([name, text]) => text && text !== own(name)),
    );
  return {
    ...settings,
    run: run.id,
    checkpoint: run.checkpoint,
    signature: run.signature,
    version: run.version,
    opset: settings.opset ?? opset,
    rename: edits(settings.rename, (name) => name),
    shapes: edits(settings.shapes, ownShape),
  };
}

/** Equal for equal values, whatever the order of their keys. */
export function keyOf(value: unknown): string {
  const sorted = (_: string, part: unknown) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part;
  return JSON.stringify(value, sorted);
}

export const same = (a: unknown, b: unknown) => keyOf(a) === keyOf(b);

/** The settings that are not the default, as text for a URL. */
export function toParams(settings: Settings): Record<string, string> {
  const changed = Object.entries(settings).filter(([name, value]) => !same(value, DEFAULTS[name as keyof Settings]));
  return Object.fromEntries(changed.map(([name, value]) => [name, isText(value) ? value : JSON.stringify(value)]));
}

const isText = (value: unknown) => typeof value === "string";
const isSwitch = (value: unknown) => typeof value === "boolean";
const isRecord = (value: unknown): value is object => value instanceof Object && !Array.isArray(value);
const isNames = (value: unknown) => Array.isArray(value) && value.every(isText);
const isEdits = (value: unknown) => isRecord(value) && Object.values(value).every(isText);

const FORMS: Record<keyof Settings, (value: unknown) => boolean> = {
  checkpoint: isText,
  signature: isText,
  untrained: isSwitch,
  averaged: isSwitch,
  declared: isNames,
  inputs: isNames,
  outputs: isNames,
  rename: isEdits,
  shapes: isEdits,
  opset: Number.isSafeInteger,
  optimize: isSwitch,
  verify: isSwitch,
};

/** A setting that a link has mangled keeps its default. */
export function fromParams(params: Record<string, string | undefined>): Settings {
  const given = Object.entries(FORMS).flatMap(([name, fits]) => {
    const value = fits === isText ? params[name] : parsed(params[name]);
    return fits(value) ? [[name, value]] : [];
  });
  return { ...DEFAULTS, ...Object.fromEntries(given) };
}

function parsed(json = ""): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
