/** Pan and zoom for one laid-out graph. The wheel scrolls along it, and zooms with Ctrl, as a pinch does. */

import { select } from "d3-selection";
import { type ZoomTransform, zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Layout, Rect } from "../../model/layout";
import { useSize } from "../useSize";

const MARGIN = 20;
const SMALLEST_SCALE = 0.05;
/** A graph opens no smaller than this, even if it then does not fit. */
const READABLE_SCALE = 0.85;
/** `nearby` reaches one or two such steps beyond the viewport, so that panning seldom draws anew. */
const STEP = 1000;
const LINE_HEIGHT = 16;

const clamp = (value: number, least: number, most: number) => Math.min(Math.max(value, least), most);

/** `target` is kept in sight. */
export function useZoom(layout: Layout, target: Rect | undefined) {
  const viewport = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLDivElement>(null);
  const size = useSize(viewport);
  const [nearby, setNearby] = useState([0, 0, 0, 0]);
  const element = () => viewport.current as HTMLDivElement;

  const onZoom = (transform: ZoomTransform) => {
    canvas.current?.style.setProperty(
      "transform",
      `translate(${transform.x}px, ${transform.y}px) scale(${transform.k})`,
    );
    const from = transform.invert([0, 0]).map((at) => (Math.floor(at / STEP) - 1) * STEP);
    const to = transform
      .invert([element().clientWidth, element().clientHeight])
      .map((at) => (Math.ceil(at / STEP) + 1) * STEP);
    setNearby((before) => (String(before) === String([from, to]) ? before : [...from, ...to]));
  };
  const behaviour = useMemo(
    () =>
      zoom<HTMLDivElement, unknown>()
        .scaleExtent([SMALLEST_SCALE, 3])
        .clickDistance(4)
        .filter((event) => (event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button))
        .wheelDelta((event) => clamp(-event.deltaY / 50, -0.3, 0.3))
        .on("zoom", ({ transform }) => onZoom(transform)),
    [],
  );
  // The graph always covers the viewport's centre, so it cannot be lost.
  behaviour.constrain(({ x, y, k }) => {
    const [middle, centre] = [element().clientWidth / 2, element().clientHeight / 2];
    return zoomIdentity
      .translate(clamp(x, middle - layout.width * k, middle), clamp(y, centre - layout.height * k, centre))
      .scale(k);
  });

  /** Centres the graph. One that is too large shows the target among its neighbours, or else its beginning. */
  const place = (smallest: number) => {
    const { clientWidth: width, clientHeight: height } = element();
    const fitting = Math.min((width - 2 * MARGIN) / layout.width, (height - 2 * MARGIN) / layout.height, 1);
    const k = Math.max(fitting, smallest);
    const spot = target ?? layout.vertices.find(({ role }) => role === "box") ?? { x: 0, y: 0, width: 0, height: 0 };
    const offset = (room: number, whole: number, at: number) =>
      whole * k <= room ? (room - whole * k) / 2 : clamp(room / 2 - at * k, room - whole * k - MARGIN, MARGIN);
    const x = offset(width, layout.width, spot.x + spot.width / 2);
    const y = offset(height, layout.height, spot.y + spot.height / 2);
    behaviour.transform(select(element()), zoomIdentity.translate(x, y).scale(k));
  };

  const reveal = ({ x, y, width, height }: Rect) => {
    const transform = zoomTransform(element());
    const [[left, top], [right, bottom]] = [transform.apply([x, y]), transform.apply([x + width, y + height])];
    if (left >= 0 && top >= 0 && right <= element().clientWidth && bottom <= element().clientHeight) return;
    behaviour.translateTo(select(element()), x + width / 2, y + height / 2);
  };

  const scroll = (event: WheelEvent) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const unit = (event.deltaMode ? LINE_HEIGHT : 1) / zoomTransform(element()).k;
    behaviour.translateBy(select(element()), -event.deltaX * unit, -event.deltaY * unit);
  };

  useLayoutEffect(
    () => void select(element()).call(behaviour).on("dblclick.zoom", null).on("wheel.scroll", scroll),
    [],
  );
  useLayoutEffect(() => place(READABLE_SCALE), [layout, size.width, size.height]);
  useLayoutEffect(() => target && reveal(target), [target]);

  const [left = 0, top = 0, right = 0, bottom = 0] = nearby;
  return {
    viewport,
    canvas,
    nearby: { left, top, right, bottom },
    // A click focuses its box before it lands, and would miss if the graph moved then.
    revealFocused: (spot: Rect) => element().querySelector(":focus-visible") && reveal(spot),
    by: (factor: number) => behaviour.scaleBy(select(element()), factor),
    fit: () => place(SMALLEST_SCALE),
  };
}
