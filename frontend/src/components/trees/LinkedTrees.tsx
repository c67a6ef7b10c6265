/** The two trees side by side, scrolled so that the selection and its counterparts face each other. */

import { mdiUnfoldLessHorizontal } from "@mdi/js";
import { useLayoutEffect, useRef } from "preact/hooks";
import { counted, whole } from "../../model/format";
import { type Index, opposite, type Side } from "../../model/items";
import { selections, trees } from "../../state/navigation";
import { filtered, found, selected } from "../../state/review";
import { IconButton } from "../Icon";
import { NoNodes } from "../NoNodes";
import { useSize } from "../useSize";
import { Connectors } from "./Connectors";
import { Tree } from "./Tree";

/** Below this width, a row's type and shape go on a second line. */
const ONE_LINE_WIDTH = 980;

type Lists = Record<Side, { current: HTMLDivElement | null }>;

export function LinkedTrees({ index }: { index: Index }) {
  const frame = useRef<HTMLDivElement>(null);
  const lists: Lists = { tf: useRef(null), onnx: useRef(null) };
  const { width, height } = useSize(frame);
  const stacked = width > 0 && width < ONE_LINE_WIDTH;
  const rowHeight = stacked ? 40 : 28;
  const converted = index.mapping.nodes.length > 0;
  useLayoutEffect(() => scrollToSelection(lists, rowHeight), [selections.value, found.value, rowHeight, height]);
  return (
    <div ref={frame} class={`trees ${stacked ? "stacked" : ""} ${converted ? "converted" : ""}`}>
      <Heading side="tf" total={index.mapping.ops.length} columns={["Type", "Shape", "Params", "Fate", "Error"]} />
      <div class="heading" />
      <Heading side="onnx" total={index.mapping.nodes.length} columns={converted ? ["Type", "Shape"] : []} />
      <Tree side="tf" label="TensorFlow scopes" list={lists.tf} rowHeight={rowHeight} />
      <Connectors rowHeight={rowHeight} />
      {converted ? <Tree side="onnx" label="ONNX nodes" list={lists.onnx} rowHeight={rowHeight} /> : <NoNodes />}
    </div>
  );
}

function Heading({ side, total, columns }: { side: Side; total: number; columns: string[] }) {
  const hits = filtered.value?.[side].hits.length;
  const size = hits === undefined ? counted(total, side === "tf" ? "op" : "node") : `${whole(hits)} found`;
  const title = side === "tf" ? "TensorFlow" : "ONNX";
  return (
    <div class={`heading columns ${side}`}>
      <div class="heading-title">
        <h2>{title}</h2>
        {(total > 0 || Boolean(hits)) && <span class="clipped">{size}</span>}
        {trees[side].expanded.value.size > 0 && (
          <IconButton
            path={mdiUnfoldLessHorizontal}
            label={`Collapse all on the ${title} side`}
            onClick={() => trees[side].collapseAll()}
          />
        )}
      </div>
      {columns.map((column) => (
        <span key={column} class={`cell-${column.toLowerCase()}`} aria-hidden="true">
          {column}
        </span>
      ))}
    </div>
  );
}

function scrollToSelection(lists: Lists, rowHeight: number): void {
  const item = selected.value;
  const rows = item && trees[item.side].rows.value;
  const row = item && rows?.standIn(item);
  const own = row && lists[row.side].current;
  if (!rows || !row || !own) {
    for (const list of Object.values(lists)) if (filtered.value) list.current?.scrollTo(0, 0);
    return;
  }
  const top = rows.positionOf(row) * rowHeight;
  const distance = Math.max(own.scrollTop - top, top + rowHeight - own.scrollTop - own.clientHeight);
  if (distance > rowHeight) own.scrollTop = top - own.clientHeight / 3;
  else if (distance > 0) own.scrollTop += top < own.scrollTop ? -distance : distance;

  const other = lists[opposite(row.side)].current;
  const positions = trees[opposite(row.side)].linkedPositions.value;
  if (!other || !positions.length) return;
  const [first, end] = [(positions[0] as number) * rowHeight, ((positions.at(-1) as number) + 1) * rowHeight];
  if (first >= other.scrollTop && end <= other.scrollTop + other.clientHeight) return;
  const level = first - (top - own.scrollTop);
  other.scrollTop = Math.min(first, Math.max(level, end - other.clientHeight));
}
