/** The two trees side by side, scrolled so that the selection and its counterparts face each other. */

import { mdiArrowDown, mdiUnfoldLessHorizontal } from "@mdi/js";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { counted, whole } from "../../model/format";
import { type Index, opposite, type Side } from "../../model/items";
import type { Measure } from "../../model/measures";
import { selections, trees } from "../../state/navigation";
import { filtered, found, measures, selected, sorting, sortName } from "../../state/review";
import { Icon, IconButton } from "../Icon";
import { NoNodes } from "../NoNodes";
import { useSize } from "../useSize";
import { Connectors } from "./Connectors";
import { type Columns, columnsOf, ONE_LINE_WIDTH } from "./columns";
import { Tree } from "./Tree";

type Lists = Record<Side, { current: HTMLDivElement | null }>;

export function LinkedTrees({ index }: { index: Index }) {
  const frame = useRef<HTMLDivElement>(null);
  const lists: Lists = { tf: useRef(null), onnx: useRef(null) };
  const { width, height } = useSize(frame);
  const stacked = width > 0 && width < ONE_LINE_WIDTH;
  const rowHeight = stacked ? 40 : 28;
  const converted = index.mapping.nodes.length > 0;
  const [tf, onnx] = useMemo(() => {
    const hasPrecision = index.mapping.precision !== undefined;
    return [columnsOf("tf", width, measures.value, hasPrecision), columnsOf("onnx", width, measures.value, false)];
  }, [index, width]);
  useLayoutEffect(() => {
    for (const list of Object.values(lists)) list.current?.scrollTo(0, 0);
  }, [sorting.value?.name]);
  useLayoutEffect(
    () => scrollToSelection(lists, rowHeight),
    [selections.value, found.value, sorting.value, rowHeight, height],
  );
  return (
    <div
      ref={frame}
      class={`trees ${stacked ? "stacked" : ""} ${converted ? "converted" : ""} ${tf.measures.length ? "measured" : ""}`}
      style={{ "--tf-columns": tf.template, "--onnx-columns": onnx.template }}
    >
      <Heading side="tf" total={index.mapping.ops.length} columns={tf} />
      <div class="heading" />
      <Heading side="onnx" total={index.mapping.nodes.length} columns={converted ? onnx : null} />
      <Tree side="tf" label="TensorFlow scopes" list={lists.tf} columns={tf} rowHeight={rowHeight} />
      <Connectors rowHeight={rowHeight} />
      {converted ? (
        <Tree side="onnx" label="ONNX nodes" list={lists.onnx} columns={onnx} rowHeight={rowHeight} />
      ) : (
        <NoNodes />
      )}
    </div>
  );
}

function Heading({ side, total, columns }: { side: Side; total: number; columns: Columns | null }) {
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
      {columns?.plain.map((column) => (
        <span key={column} class={`cell-${column.toLowerCase()}`} aria-hidden="true">
          {column}
        </span>
      ))}
      {columns?.measures.map((measure) => (
        <SortButton key={measure.name} measure={measure} />
      ))}
    </div>
  );
}

/** Both trees follow it, so that they still run in parallel. */
function SortButton({ measure }: { measure: Measure }) {
  const isOn = sortName.value === measure.name;
  const toggle = () => {
    sortName.value = isOn ? null : measure.name;
  };
  return (
    <button
      type="button"
      class="sort"
      aria-pressed={isOn}
      title={isOn ? "Back to the order of computation" : `Sort by ${measure.noun}`}
      onClick={toggle}
    >
      {measure.title}
      <Icon path={mdiArrowDown} />
    </button>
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
