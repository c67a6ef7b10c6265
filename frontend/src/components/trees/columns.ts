/** Which columns a tree has. Those that only some mappings fill push the least needed ones out of a small window. */

import type { Side } from "../../model/items";
import type { Scaled } from "../../model/measures";

/** Below this width, a row's type and shape go on a second line. */
export const ONE_LINE_WIDTH = 980;
/** The width beyond that which makes room for one more column. */
const ROOM_FOR_ONE = 150;

export type Plain = "Type" | "Shape" | "Params" | "Fate" | "Error" | "Precision";

export interface Columns {
  plain: Plain[];
  measures: Scaled[];
  /** For `grid-template-columns`. */
  template: string;
}

const WIDTHS: Record<Side, Partial<Record<Plain, string>>> = {
  tf: { Type: "20%", Shape: "16%", Params: "42px", Precision: "76px", Fate: "18%", Error: "36px" },
  onnx: { Type: "25%", Shape: "28%" },
};
/** Beside a measure, these leave more room for the names. */
const NARROWER: Record<Side, Partial<Record<Plain, string>>> = {
  tf: { Type: "15%", Shape: "14%", Fate: "15.5%" },
  onnx: {},
};
/** Only a precision adds three columns, and then Error is that of the float file. */
const GIVE_WAY: Record<Side, Plain[]> = { tf: ["Params", "Shape", "Error"], onnx: ["Shape"] };

export function columnsOf(side: Side, width: number, all: Scaled[], hasPrecision: boolean): Columns {
  const measures = all.filter((measure) => measure.sides.includes(side));
  const own = (Object.keys(WIDTHS[side]) as Plain[]).filter((name) => name !== "Precision" || hasPrecision);
  // The ONNX side also gives up width to the measures of the other.
  const added = all.length + Number(own.includes("Precision"));
  const room = Math.max(Math.floor((width - ONE_LINE_WIDTH) / ROOM_FOR_ONE), 0);
  const dropped = GIVE_WAY[side].slice(0, Math.max(added - room, 0));
  const plain = own.filter((name) => !dropped.includes(name));
  const widthOf = { ...WIDTHS[side], ...(measures.length ? NARROWER[side] : {}) };
  const widths = [...plain.map((name) => widthOf[name]), ...measures.map(() => "var(--measure)")];
  return { plain, measures, template: `minmax(0, 1fr) ${widths.join(" ")}` };
}
