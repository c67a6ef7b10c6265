/** One side's graph of a scope. Of a large one, only what is near the viewport is drawn. */

import { mdiFitToScreenOutline, mdiMinus, mdiPlus } from "@mdi/js";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { buildGraph, members } from "../../model/graph";
import { type Index, type Item, isConstant, type Side, scopeId } from "../../model/items";
import { layOut, type Placed } from "../../model/layout";
import { ancestors } from "../../model/links";
import { select } from "../../state/navigation";
import { linked, selected } from "../../state/review";
import { Empty } from "../Empty";
import { IconButton } from "../Icon";
import { explainFate } from "../marks";
import { Box } from "./Box";
import { useZoom } from "./useZoom";

const MOST_DRAWN_WHOLE = 500;
const STEPS: Record<string, number> = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};

interface Props {
  index: Index;
  side: Side;
  title: string;
  path: string;
  constants: boolean;
}

export function GraphPane({ index, side, title, path, constants }: Props) {
  const item = selected.value;
  const withConstants = constants || (item?.side === side && isConstant(item));
  const all = useMemo(() => members(index, side, path, withConstants), [index, side, path, withConstants]);
  const marked = useMemo(() => markedIn(side, path, item, linked.value), [index, side, path, item]);
  const layout = useMemo(() => layOut(buildGraph(index, side, all)), [index, side, all]);
  const boxes = useMemo(() => layout.vertices.filter(({ role }) => role === "box"), [layout]);
  const target = useMemo(() => targetIn(boxes, marked, item), [boxes, marked, item]);
  const zoom = useZoom(layout, target);

  const { left, top, right, bottom } = zoom.nearby;
  const whole = layout.vertices.length <= MOST_DRAWN_WHOLE;
  const isNear = ({ x, y }: Placed) => x >= left && x <= right && y >= top && y <= bottom;
  const vertices = layout.vertices.filter((vertex) => whole || vertex === target || isNear(vertex));
  const edges = layout.edges.filter((edge) => whole || (edge.bottom >= top && edge.top <= bottom));

  const stepped = useRef(false);
  const step = (event: KeyboardEvent) => {
    const by = STEPS[event.key];
    if (!by) return;
    event.preventDefault();
    const focused = (event.target as HTMLElement).closest<HTMLElement>(".box")?.dataset.id;
    const at = boxes.findIndex(({ id }) => id === (focused ?? target?.id));
    stepped.current = true;
    select(boxes[Math.min(Math.max(at + by, 0), boxes.length - 1)]?.item ?? null, true);
  };
  useLayoutEffect(() => {
    if (stepped.current) zoom.canvas.current?.querySelector<HTMLElement>(".selected .box-body")?.focus();
    stepped.current = false;
  });

  const scope = index.byId.get(scopeId(path));
  return (
    <section class={`graph ${side}`} aria-label={`${title} graph`} onKeyDown={step}>
      <div ref={zoom.viewport} class="viewport">
        <div ref={zoom.canvas} class="canvas">
          <svg width="1" height="1" aria-hidden="true">
            <marker
              id={`arrow-${side}`}
              viewBox="0 0 6 6"
              refX="6"
              refY="3"
              markerWidth="5"
              markerHeight="5"
              orient="auto"
            >
              <path d="M0,0L6,3L0,6z" />
            </marker>
            {edges.map((edge, position) => (
              <path key={position} class="edge" d={edge.path} marker-end={`url(#arrow-${side})`} />
            ))}
          </svg>
          {vertices.map((vertex) => (
            <Box
              key={vertex.id}
              vertex={vertex}
              path={path}
              marked={marked}
              onFocus={() => zoom.revealFocused(vertex)}
            />
          ))}
        </div>
      </div>
      {!all.length && (
        <Empty title={side === "tf" ? "No ops" : "No nodes"}>{scope && <p>{explainFate(scope)}</p>}</Empty>
      )}
      <h2 class="graph-title">{title}</h2>
      <div class="graph-tools zoom">
        <IconButton path={mdiPlus} label="Zoom in" onClick={() => zoom.by(1.4)} />
        <IconButton path={mdiMinus} label="Zoom out" onClick={() => zoom.by(1 / 1.4)} />
        <IconButton path={mdiFitToScreenOutline} label="Fit to screen" onClick={zoom.fit} />
      </div>
    </section>
  );
}

/** The box to keep in sight: a marked one, or else the one that is computed nearest to a selection of this scope. */
function targetIn(boxes: Placed[], marked: Set<Item>, item: Item | null): Placed | undefined {
  const own = boxes.find((box) => box.item === item) ?? boxes.find((box) => box.item && marked.has(box.item));
  if (own || !item || item.parent?.name !== boxes.at(-1)?.item?.parent?.name) return own;
  return boxes.find((box) => box.item && box.item.order >= item.order) ?? boxes.at(-1);
}

/** The items of one side that are, or hold, the selection or a counterpart. None where the scope drawn is selected. */
function markedIn(side: Side, path: string, item: Item | null, counterparts: Item[]): Set<Item> {
  if (!item || (item.kind === "scope" && item.name === path)) return new Set();
  return new Set((item.side === side ? [item] : counterparts).flatMap((one) => [one, ...ancestors(one)]));
}
