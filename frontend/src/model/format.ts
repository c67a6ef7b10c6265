/** Figures and shapes in the words that the tab shows. */

import type { Check, Fate, Shape } from "../protocol";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const WHOLE = new Intl.NumberFormat("en");

export const compact = (count: number) => COMPACT.format(count);
export const whole = (count: number) => WHOLE.format(count);
export const counted = (count: number, noun: string) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** A name without the path of a scope that holds it. */
export function nameWithin(name: string, scope: string): string {
  return (scope && name.startsWith(`${scope}/`) && name.slice(scope.length + 1)) || name;
}

/** A scope's own name, short enough to stand in another's row: beside `block2_3_bn`, `block2_3_conv` is `…conv`. */
export function nameBeside(path: string, other: string): string {
  const [name, neighbour] = [path, other].map((whole) => whole.slice(whole.lastIndexOf("/") + 1)) as [string, string];
  const stem = name.slice(0, name.lastIndexOf("_") + 1);
  const rest = name.slice(stem.length);
  return stem.length > 3 && neighbour.startsWith(stem) && /\D/.test(rest) ? `…${rest}` : name;
}

export function formatShape(shape: Shape | undefined): string {
  if (shape === undefined) return "";
  if (shape === null) return "any rank";
  return shape.length ? shape.map((dim) => dim ?? "?").join("×") : "scalar";
}

/** A shape as a user types it: `batch, 224, 224, 3`. */
export function formatDims(shape: Shape): string {
  return (shape ?? []).map((dim) => dim ?? "?").join(", ");
}

/** To three digits, in the largest unit that it fills. Each unit is a thousand of the one before. */
function inUnits(value: number, units: string[]): string {
  const rounded = Number(value.toPrecision(value < 10 ? 2 : 3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), units.length - 1);
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

export const formatBytes = (bytes: number) => inUnits(bytes, ["B", "kB", "MB", "GB"]);
export const formatTime = (microseconds: number) => inUnits(microseconds, ["µs", "ms", "s"]);

/** How a ratio reads before what it is held against: `3.9× smaller than`. */
export function formatGain(ratio: number, better: string, worse: string): string {
  const factor = Math.max(ratio, 1 / ratio).toFixed(1);
  return factor === "1.0" ? "about the same as" : `${factor}× ${ratio > 1 ? better : worse} than`;
}

/** A share from 0 to 1. */
export function formatShare(share: number): string {
  return `${Number((share * 100).toPrecision(share < 0.1 ? 2 : 3))}%`;
}

export function formatError(error: number): string {
  return error === 0 || (error >= 0.001 && error < 1000)
    ? String(Number(error.toPrecision(2)))
    : error.toExponential(1);
}

export function describeCheck({ status, error, tolerance, reason }: Check): string {
  if (status === "skipped") return `Not compared${reason ? `: ${reason}` : ""}`;
  const verdict = status === "passed" ? "Matches TensorFlow" : "Differs from TensorFlow";
  const why = reason ?? (error !== null && `error ${formatError(error)}, tolerance ${formatError(tolerance)}`);
  return why ? `${verdict}: ${why}` : verdict;
}

/** Names the common layouts of an ONNX tensor, given the permutation that takes it to TensorFlow's. */
export function describeLayout(perm: number[] | undefined): string {
  if (!perm || perm.every((axis, position) => axis === position)) return "Same as in TensorFlow";
  const channelsFirst = perm.every((axis, at) => axis === (at === 0 ? 0 : at === perm.length - 1 ? 1 : at + 1));
  const name = channelsFirst && ["NCW", "NCHW", "NCDHW"][perm.length - 3];
  return `${name ? `Channels first (${name})` : "Transposed"}; transpose(${perm.join(", ")}) gives TensorFlow's`;
}

/** The shape of the ONNX tensor that `perm` transposes into `shape`. */
export function onnxShape(shape: Shape, perm: number[] | undefined): Shape {
  return shape && perm ? shape.map((_, axis) => shape[perm.indexOf(axis)] ?? null) : shape;
}

export const FATES: Record<Fate, string> = {
  converted: "A node stands for it.",
  fused: "It was absorbed into a node that stands for another op.",
  folded: "It is a weight or a constant, or was computed into one.",
  removed: "It does nothing at inference.",
};
