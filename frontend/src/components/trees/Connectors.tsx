/** Ribbons between the trees, from the selected row to each stretch of rows that stands for it. */

import { useRef } from "preact/hooks";
import { opposite } from "../../model/items";
import { isForeign } from "../../model/links";
import { trees } from "../../state/navigation";
import { linked, selected } from "../../state/review";
import { useSize } from "../useSize";

/** The top and bottom of some rows, in pixels from the top of the viewport. */
type Span = [number, number];

export function Connectors({ rowHeight }: { rowHeight: number }) {
  const frame = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(frame);
  return (
    <div ref={frame} class="connectors">
      <svg aria-hidden="true">
        <Ribbons rowHeight={rowHeight} width={width} height={height} />
      </svg>
    </div>
  );
}

function Ribbons({ rowHeight, width, height }: { rowHeight: number; width: number; height: number }) {
  const item = selected.value;
  const rows = item && trees[item.side].rows.value;
  const row = item && rows?.standIn(item);
  if (!item || !rows || !row) return null;
  const [own, other] = [trees[item.side], trees[opposite(item.side)]];
  // A ribbon to rows that are scrolled away ends just outside the viewport, and so points the way to them.
  const span = (first: number, last: number, scrollTop: number) =>
    [first, last + 1].map((edge) =>
      Math.min(Math.max(Math.round(edge * rowHeight - scrollTop), -2), height + 2),
    ) as Span;
  const position = rows.positionOf(row);
  const source = span(position, position, own.scrollTop.value);
  if (!linked.value.length) return item.fate ? <DeadEnd y={(source[0] + source[1]) / 2} width={width} /> : null;

  const ribbons = new Map<string, boolean>();
  for (const [first, last] of stretches(other.linkedPositions.value)) {
    const target = span(first, last, other.scrollTop.value);
    const path = item.side === "tf" ? ribbon(source, target, width) : ribbon(target, source, width);
    if (ribbons.has(path)) continue;
    const ends = [first, last].flatMap((end) => other.rows.value?.at(end)?.item ?? []);
    ribbons.set(
      path,
      ends.every((end) => isForeign(end, item)),
    );
  }
  return (
    <>
      {[...ribbons].map(([path, foreign]) => (
        <path key={path} class={`ribbon ${foreign ? "foreign" : ""}`} d={path} />
      ))}
    </>
  );
}

/** For an op or scope that left no node. */
function DeadEnd({ y, width }: { y: number; width: number }) {
  return <path class="dead-end" d={`M0,${y}H${width / 2 - 8}m4,-4l8,8m0,-8l-8,8`} />;
}

/** Sorted positions as stretches of consecutive ones. */
function stretches(positions: number[]): [number, number][] {
  const found: [number, number][] = [];
  for (const position of positions) {
    const last = found.at(-1);
    if (last && last[1] === position - 1) last[1] = position;
    else found.push([position, position]);
  }
  return found;
}

/** Its two ends lie just outside the gutter, where they are clipped, so only its long sides show a stroke. */
function ribbon(left: Span, right: Span, width: number): string {
  const across = (from: number, x: number, to: number) =>
    from === to ? `H${x}` : `C${width / 2},${from} ${width / 2},${to} ${x},${to}`;
  const [leftTop, leftBottom, rightTop, rightBottom] = [left[0] + 0.5, left[1] - 0.5, right[0] + 0.5, right[1] - 0.5];
  return `M-1,${leftTop}${across(leftTop, width + 1, rightTop)}V${rightBottom}${across(rightBottom, -1, leftBottom)}Z`;
}
