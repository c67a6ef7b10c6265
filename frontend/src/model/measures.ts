/** The figures that only some mappings hold for each row, and by which the trees can be sorted. */

import type { ModelMapping } from "../protocol";
import { formatError, formatTime } from "./format";
import type { Index, Item, Side } from "./items";

export const MEASURE_NAMES = ["added", "time"] as const;
export type MeasureName = (typeof MEASURE_NAMES)[number];

export interface Measure {
  name: MeasureName;
  /** The column's heading. */
  title: string;
  /** It completes "Sort by …". */
  noun: string;
  sides: Side[];
  of: (item: Item) => number | undefined;
  format: (value: number) => string;
  /** The value that fills a bar, at the least. */
  leastFull: (mapping: ModelMapping) => number;
}

export const MEASURES: Record<MeasureName, Measure> = {
  added: {
    name: "added",
    title: "Adds",
    noun: "added error",
    sides: ["tf"],
    of: (item) => item.scope?.added_error,
    format: formatError,
    // Rounding, or a small part of what is allowed, must not look like a fault.
    leastFull: ({ precision, comparison }) => precision?.max_error ?? comparison?.max_error ?? 1e-4,
  },
  time: {
    name: "time",
    title: "Time",
    noun: "time",
    sides: ["tf", "onnx"],
    of: (item) => (item.scope ?? item.node)?.time_us,
    format: formatTime,
    leastFull: () => Number.MIN_VALUE,
  },
};

export interface Scaled extends Measure {
  /** The value that fills a bar. */
  full: number;
}

/** The measures that a mapping has values of. A plain export has none, and its rows are not walked. */
export function measuresOf({ mapping, items }: Index): Scaled[] {
  const present = {
    added: mapping.scopes.some((scope) => scope.added_error !== undefined),
    time: mapping.profile !== undefined,
  };
  return MEASURE_NAMES.filter((name) => present[name]).map((name) => {
    const measure = MEASURES[name];
    let full = measure.leastFull(mapping);
    for (const side of measure.sides) for (const item of items[side]) full = Math.max(full, measure.of(item) ?? 0);
    return { ...measure, full };
  });
}

/** The largest first. Rows without a value follow in their own order. */
export function sortedBy(measure: Measure, items: Item[]): Item[] {
  return [...items].sort((a, b) => (measure.of(b) ?? -1) - (measure.of(a) ?? -1));
}
