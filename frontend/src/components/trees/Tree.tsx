/** One virtual ARIA tree. */

import type { RefObject } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { Side } from "../../model/items";
import { select, trees } from "../../state/navigation";
import { filtered, query } from "../../state/review";
import { Empty } from "../Empty";
import type { Columns } from "./columns";
import { TreeRow } from "./TreeRow";
import { useVisibleRows } from "./useVisibleRows";

interface Props {
  side: Side;
  label: string;
  /** Receives the element that scrolls. */
  list: RefObject<HTMLDivElement | null>;
  columns: Columns;
  rowHeight: number;
}

export function Tree({ side, label, list, columns, rowHeight }: Props) {
  const state = trees[side];
  const rows = state.rows.value;
  const cursor = state.cursor.value;
  const count = rows?.count ?? 0;
  const positions = useVisibleRows(list, count, rowHeight, rows && cursor ? rows.positionOf(cursor) : -1);
  const focused = list.current?.contains(document.activeElement);

  const tree = rows?.tree;
  useLayoutEffect(() => {
    tree?.registerElement(list.current);
    return () => tree?.registerElement(null);
  }, [tree, list]);
  useLayoutEffect(() => {
    state.scrollTop.value = list.current?.scrollTop ?? 0;
    if (focused) list.current?.querySelector<HTMLElement>("[tabindex='0']")?.focus({ preventScroll: true });
  });

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape") select(null);
    if (event.key === "Home" || event.key === "End") event.preventDefault();
    const direction = { PageUp: -1, PageDown: 1 }[event.key];
    if (!direction || !rows || !cursor || !list.current) return;
    event.preventDefault();
    const to = rows.positionOf(cursor) + direction * Math.floor(list.current.clientHeight / rowHeight);
    select(rows.at(Math.min(Math.max(to, 0), count - 1))?.item ?? null);
  };
  return (
    <div class={`tree ${side}`}>
      <div
        ref={list}
        role="tree"
        aria-label={label}
        aria-multiselectable="true"
        onKeyDown={onKeyDown}
        onScroll={(event) => {
          state.scrollTop.value = event.currentTarget.scrollTop;
        }}
      >
        <div role="none" style={{ height: `${count * rowHeight}px` }}>
          {positions.map((position) => {
            const row = rows?.at(position);
            return row && <TreeRow key={row.item.id} row={row} columns={columns} height={rowHeight} />;
          })}
        </div>
      </div>
      {count === 0 && <Empty title={!filtered.value ? "No scopes" : query.value.trim() ? "No match" : "No problems"} />}
    </div>
  );
}
