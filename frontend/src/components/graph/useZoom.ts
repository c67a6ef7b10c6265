/** Pan and zoom for one laid-out graph. */

import { select } from "d3-selection";
import { zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Layout, Placed } from "../../model/layout";
import { useSize } from "../useSize";

const MARGIN = 20;
/** A graph opens no smaller than this, even if it then does not fit. */
const READABLE_SCALE = 0.85;

/** `target` is kept in sight. */
export function useZoom(layout: Layout, target: Placed | undefined) {
  const viewport = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLDivElement>(null);
  const size = useSize(viewport);
  const behaviour = useMemo(
    () =>
      zoom<HTMLDivElement, unknown>()
        .scaleExtent([0.05, 3])
        .clickDistance(4)
        .on("zoom", ({ transform: { x, y, k } }) => {
          canvas.current?.style.setProperty("transform", `translate(${x}px, ${y}px) scale(${k})`);
        }),
    [],
  );
  const element = () => viewport.current as HTMLDivElement;

  /** Centres the graph. One that is too large shows its beginning. */
  const place = (smallest: number) => {
    const { clientWidth: width, clientHeight: height } = element();
    const fitting = Math.min((width - 2 * MARGIN) / layout.width, (height - 2 * MARGIN) / layout.height, 1);
    const k = Math.max(fitting, smallest);
    const first = layout.vertices[0];
    const middle = layout.width * k > width && first ? first.x + first.width / 2 : layout.width / 2;
    const y = Math.max((height - layout.height * k) / 2, MARGIN);
    behaviour.transform(select(element()), zoomIdentity.translate(width / 2 - middle * k, y).scale(k));
  };

  const reveal = ({ x, y, width, height }: Placed) => {
    const transform = zoomTransform(element());
    const [[left, top], [right, bottom]] = [transform.apply([x, y]), transform.apply([x + width, y + height])];
    if (left >= 0 && top >= 0 && right <= element().clientWidth && bottom <= element().clientHeight) return;
    behaviour.translateTo(select(element()), x + width / 2, y + height / 2);
  };

  useLayoutEffect(() => void select(element()).call(behaviour).on("dblclick.zoom", null), []);
  useLayoutEffect(() => place(READABLE_SCALE), [layout, size.width, size.height]);
  useLayoutEffect(() => target && reveal(target), [target, size.width, size.height]);

  const by = (factor: number) => behaviour.scaleBy(select(element()), factor);
  // A click focuses its box before it lands, and would miss if the graph moved then.
  const revealFocused = (vertex: Placed) => element().querySelector(":focus-visible") && reveal(vertex);
  return { viewport, canvas, reveal: revealFocused, by, fit: () => place(0.05) };
}
