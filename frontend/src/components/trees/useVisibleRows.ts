import {
  defaultRangeExtractor,
  elementScroll,
  observeElementOffset,
  observeElementRect,
  Virtualizer,
  type VirtualizerOptions,
} from "@tanstack/virtual-core";
import type { RefObject } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";

/** A list this short is drawn whole, so that the browser's own search and a screen reader see all of it. */
const DRAWN_WHOLE = 60;

/** The positions of the rows to draw: those in or near the viewport, and `pinned`, which may hold the focus. */
export function useVisibleRows(
  list: RefObject<HTMLElement | null>,
  count: number,
  height: number,
  pinned: number,
): number[] {
  const [, redraw] = useState({});
  const options: VirtualizerOptions<HTMLElement, Element> = {
    count,
    overscan: count <= DRAWN_WHOLE ? count : 4,
    getScrollElement: () => list.current,
    estimateSize: () => height,
    rangeExtractor: (range) => {
      const positions = new Set(defaultRangeExtractor(range));
      return [...(pinned >= 0 ? positions.add(pinned) : positions)].sort((a, b) => a - b);
    },
    scrollToFn: elementScroll,
    observeElementRect,
    observeElementOffset,
    onChange: () => redraw({}),
  };
  const virtualizer = useMemo(() => new Virtualizer(options), [height]);
  virtualizer.setOptions(options);
  useLayoutEffect(() => virtualizer._didMount(), [virtualizer]);
  useLayoutEffect(() => virtualizer._willUpdate());
  return virtualizer.getVirtualIndexes();
}
