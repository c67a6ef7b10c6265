/** The verification's checks as a series in the order of computation, for the chart. */

import type { Check } from "../protocol";
import { type Index, type Item, makerId, severity } from "./items";

export interface Point {
  item: Item;
  check: Check;
}

/** One point to each tensor that was compared, at the innermost scope that made it. */
export function checkSeries(index: Index): Point[] {
  const points = new Map<string, Point>();
  const add = (tensor: string, item: Item | undefined, check: Check | undefined) => {
    if (item && check && check.status !== "skipped") points.set(tensor, { item, check });
  };
  for (const port of index.mapping.outputs) add(port.tensor, index.byId.get(makerId(port.tensor)), port.check);
  for (const item of index.items.tf)
    for (const { tensor, check } of item.scope?.outputs ?? []) add(tensor, item, check);
  return [...points]
    .map(([tensor, point]) => ({ point, order: index.byId.get(makerId(tensor))?.order ?? point.item.order }))
    .sort((a, b) => a.order - b.order)
    .map(({ point }) => point);
}

export interface Bar extends Point {
  /** All the points that it stands for. */
  points: Point[];
}

/** At most `most` bars. Each shows a stretch's first failure, where an error begins, or else its worst point. */
export function thinned(series: Point[], most: number): Bar[] {
  const stretch = Math.ceil(series.length / most);
  const bars: Bar[] = [];
  for (let start = 0; start < series.length; start += stretch) {
    const points = series.slice(start, start + stretch);
    const worst = points.reduce((a, b) => (severity(b.check) > severity(a.check) ? b : a));
    bars.push({ ...(points.find((point) => point.check.status === "failed") ?? worst), points });
  }
  return bars;
}

const DECADES_BELOW = 5;
const DECADES_ABOVE = 3;

/** Where the tolerance lies on the scale of `level`. */
export const TOLERANCE_LEVEL = DECADES_BELOW / (DECADES_BELOW + DECADES_ABOVE);

/** A check's error on a logarithmic scale from 0 to 1. */
export function level(check: Check): number {
  const decades = Math.log10(Math.max(severity(check), 0)) + DECADES_BELOW;
  return Math.min(Math.max(decades / (DECADES_BELOW + DECADES_ABOVE), 0), 1);
}
