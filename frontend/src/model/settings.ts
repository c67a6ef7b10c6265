/** The side bar's settings, and the export that they stand for. Both are plain values, compared by what they hold. */

import type { ExportRequest, ModelMapping, RunDetails } from "../protocol";
import { formatDims } from "./format";

/** A null leaves the choice to the server. For `checkpoint`, that means whichever is the newest at the time. */
export interface Settings extends Omit<ExportRequest, "run" | "version" | "side_version" | "opset"> {
  opset: number | null;
}

export type Ports = Pick<ModelMapping, "inputs" | "outputs">;

const NO_EDITS_OF_THE_FILE = { shapes: {}, dtypes: {}, channels_first: [], keep_float: [] };

/** These name the parts of one graph, which another does not have. */
export const NO_EDITS = { declared: [], inputs: [], outputs: [], rename: {}, ...NO_EDITS_OF_THE_FILE };

/** The defaults of what a comparison has no use for, since it takes its file as it is. */
const ONLY_FOR_EXPORTS = {
  ...NO_EDITS_OF_THE_FILE,
  metadata: {},
  precision: null,
  opset: null,
  optimize: true,
  verify: true,
};

export const DEFAULTS: Settings = {
  checkpoint: null,
  compared: null,
  sample: null,
  signature: null,
  untrained: false,
  averaged: null,
  extensions: false,
  max_error: "",
  profile: false,
  ...NO_EDITS,
  ...ONLY_FOR_EXPORTS,
};

/** The part of an export that decides its graph, and so its inputs and outputs, whichever weights it has. */
export function graphOf(request: Omit<Settings, "opset"> & { run: string }) {
  const { run, signature, declared, inputs, outputs } = request;
  return { run, signature, declared, inputs, outputs };
}

/** Whether anything would read a sample. */
export function usesSample({ compared, precision, profile, verify }: Settings): boolean {
  return compared !== null || precision !== null || profile || verify;
}

/** The settings whose controls are on the screen. The others wait, with no effect, until theirs are back. */
export function inForce(settings: Settings): Settings {
  const hidden: Partial<Settings> = {};
  if (settings.untrained) hidden.averaged = null;
  if (!usesSample(settings)) hidden.sample = null;
  if (settings.compared !== null) Object.assign(hidden, ONLY_FOR_EXPORTS);
  else if (settings.precision === null) Object.assign(hidden, { max_error: "", keep_float: [] });
  return { ...settings, ...hidden };
}

export type RunQuestion = ReturnType<typeof filesOf>;

/** The part of an export that decides which files it reads. */
export function filesOf(request: Omit<Settings, "opset"> & { run: string }) {
  const { run, checkpoint, signature, untrained, compared, sample } = request;
  return { run, checkpoint, signature, untrained, compared, sample };
}

/** Whether an export has settings for single inputs and outputs, and so depends on which of those there are. */
export function hasEdits(settings: Settings): boolean {
  const { rename, shapes, dtypes, channels_first } = inForce(settings);
  return Object.keys({ ...rename, ...shapes, ...dtypes }).length + channels_first.length > 0;
}

/** Leaves out what changes nothing, and what was typed for inputs and outputs that a cut has since removed. */
export function toRequest(chosen: Settings, run: RunDetails, ports: Ports | null, opset: number): ExportRequest {
  const settings = inForce(chosen);
  const names = ports && new Set([...ports.inputs, ...ports.outputs].map((port) => port.name));
  const input = (name: string) => ports?.inputs.find((port) => port.name === name);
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
    side_version: run.side_version,
    opset: settings.opset ?? opset,
    max_error: settings.max_error.trim(),
    rename: edits(settings.rename, (name) => name),
    shapes: edits(settings.shapes, (name) => formatDims(input(name)?.shape ?? null)),
    dtypes: edits(settings.dtypes, (name) => input(name)?.dtype ?? ""),
    channels_first: settings.channels_first.filter((name) => names?.has(name) !== false).sort(),
  };
}
