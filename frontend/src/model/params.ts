/** The settings as the parameters of a link, and back. */

import { DEFAULTS, type Settings } from "./settings";
import { isRecord, same } from "./values";

/** The settings that are not the default, as text for a URL. */
export function toParams(settings: Settings): Record<string, string> {
  const changed = Object.entries(settings).filter(([name, value]) => !same(value, DEFAULTS[name as keyof Settings]));
  return Object.fromEntries(changed.map(([name, value]) => [name, isText(value) ? value : JSON.stringify(value)]));
}

const isText = (value: unknown) => typeof value === "string";
const isPrecision = (value: unknown) => value === "float16" || value === "int8";
const isSwitch = (value: unknown) => typeof value === "boolean";
const isNames = (value: unknown) => Array.isArray(value) && value.every(isText);
const isEdits = (value: unknown) => isRecord(value) && Object.values(value).every(isText);

const FORMS: Record<keyof Settings, (value: unknown) => boolean> = {
  checkpoint: isText,
  compared: isText,
  sample: isText,
  signature: isText,
  untrained: isSwitch,
  averaged: isSwitch,
  declared: isNames,
  inputs: isNames,
  outputs: isNames,
  rename: isEdits,
  shapes: isEdits,
  dtypes: isEdits,
  channels_first: isNames,
  metadata: isEdits,
  extensions: isSwitch,
  precision: isPrecision,
  max_error: isText,
  keep_float: isNames,
  profile: isSwitch,
  opset: Number.isSafeInteger,
  optimize: isSwitch,
  verify: isSwitch,
};

/** A setting that a link has mangled keeps its default. */
export function fromParams(params: Record<string, string | undefined>): Settings {
  const given = Object.entries(FORMS).flatMap(([name, fits]) => {
    const value = fits === isText || fits === isPrecision ? params[name] : parsed(params[name]);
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
