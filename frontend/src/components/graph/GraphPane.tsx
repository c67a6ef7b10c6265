/** One side's graph of a scope. A scope with many children is drawn a page at a time. */

import { mdiChevronDown, mdiChevronUp, mdiFitToScreenOutline, mdiMinus, mdiPlus } from "@mdi/js";
import { useMemo, useState } from "preact/hooks";
import { whole } from "../../model/format";
import { buildGraph, members } from "../../model/graph";
import { type Index, type Item, isConstant, type Side, scopeId } from "../../model/items";
import { layOut } from "../../model/layout";
import { ancestors } from "../../model/links";
import { linked, selected } from "../../state/review";
import { Empty } from "../Empty";
import { IconButton } from "../Icon";
import { explainFate } from "../marks";
import { Box } from "./Box";
import { useZoom } from "./useZoom";

/** Dagre lays out this many in a few frames' time, and more could not be read on one screen anyway. */
const PAGE = 50;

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
  const marked = useMemo(() => markedIn(side, path, item, linked.value), [side, path, item]);
  const first = all.findIndex((member) => marked.has(member));

  // Turning the page holds until the selection or the scope changes.
  const [turned, turn] = useState<{ all: Item[]; item: Item | null; page: number }>();
  const followed = first >= 0 ? Math.floor(first / PAGE) : turned?.all === all ? turned.page : 0;
  const page = turned?.all === all && turned.item === item ? turned.page : followed;
  const start = page * PAGE;
  const layout = useMemo(
    () => layOut(buildGraph(index, side, all.slice(start, start + PAGE))),
    [index, side, all, start],
  );
  const target = layout.vertices.find((vertex) => vertex.role === "box" && vertex.item === all[first]);
  const zoom = useZoom(layout, target);

  const scope = index.byId.get(scopeId(path));
  const turnBy = (step: number) => () => {
    const pages = Math.ceil(all.length / PAGE);
    turn({ all, item, page: (page + step + pages) % pages });
  };
  return (
    <section class={`graph ${side}`} aria-label={`${title} graph`}>
      <div ref={zoom.viewport} class="viewport">
        <div ref={zoom.canvas} class="canvas">
          <svg width={layout.width} height={layout.height} aria-hidden="true">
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
            {layout.edges.map((edge, position) => (
              <path key={position} class="edge" d={edge} marker-end={`url(#arrow-${side})`} />
            ))}
          </svg>
          {layout.vertices.map((vertex) => (
            <Box key={vertex.id} vertex={vertex} path={path} marked={marked} onFocus={() => zoom.reveal(vertex)} />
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
      {all.length > PAGE && (
        <div class="graph-tools pages">
          <IconButton path={mdiChevronUp} label="Earlier part" onClick={turnBy(-1)} />
          {whole(start + 1)}–{whole(Math.min(start + PAGE, all.length))} of {whole(all.length)}
          <IconButton path={mdiChevronDown} label="Later part" onClick={turnBy(1)} />
        </div>
      )}
    </section>
  );
}

/** The items of one side that are, or hold, the selection or a counterpart. None where the scope drawn is selected. */
function markedIn(side: Side, path: string, item: Item | null, counterparts: Item[]): Set<Item> {
  if (!item || (item.kind === "scope" && item.name === path)) return new Set();
  return new Set((item.side === side ? [item] : counterparts).flatMap((one) => [one, ...ancestors(one)]));
}
