/** Each scope's error in the order of computation, on a logarithmic scale, so that a step shows where one begins. */

import { useMemo, useState } from "preact/hooks";
import { type Bar, checkSeries, level, type Point, TOLERANCE_LEVEL, thinned } from "../../model/checks";
import { describeCheck } from "../../model/format";
import type { Index } from "../../model/items";
import { isWithin, twin } from "../../model/links";
import { select } from "../../state/navigation";
import { selected } from "../../state/review";

const MOST_BARS = 120;

export function ErrorChart({ index }: { index: Index }) {
  const bars = useMemo(() => thinned(checkSeries(index), MOST_BARS), [index]);
  // A shared layer has several bars, so the selection alone does not tell which one the user is on.
  const [picked, setPicked] = useState<Bar>();
  if (!bars.length) return null;
  const focus = selected.value?.side === "onnx" ? twin(selected.value, index) : selected.value;
  const isCurrent = (bar: Bar) => Boolean(focus && bar.points.some(({ item }) => isWithin(item, focus)));
  const at = Math.max(
    picked && isCurrent(picked) && bars.includes(picked) ? bars.indexOf(picked) : bars.findIndex(isCurrent),
    0,
  );
  const pick = (bar: Bar) => {
    setPicked(bar);
    select(bar.item);
  };
  const current = bars[at] as Point;
  const step = (event: KeyboardEvent) => {
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: bars.length - 1 }[event.key];
    const point = to === undefined ? undefined : bars[to];
    if (point) pick(point);
  };
  return (
    <div class="chart" aria-live="off">
      <div
        class={`bars ${bars.length > MOST_BARS / 3 ? "dense" : ""}`}
        role="slider"
        tabIndex={0}
        aria-label="Error per scope"
        aria-valuemin={1}
        aria-valuemax={bars.length}
        aria-valuenow={at + 1}
        aria-valuetext={describe(current)}
        onKeyDown={step}
      >
        {bars.map((point, position) => (
          <span
            key={position}
            class={`bar ${point.check.status} ${isCurrent(point) ? "current" : ""}`}
            title={describe(point)}
            onPointerDown={() => pick(point)}
          >
            <i style={{ height: `${level(point.check) * 100}%` }} />
          </span>
        ))}
        <span class="tolerance" style={{ bottom: `${TOLERANCE_LEVEL * 100}%` }} />
      </div>
      <div class="chart-key" aria-hidden="true">
        <span>tolerance</span>
        <span>{index.mapping.precision ? "error in float" : "error per scope"}</span>
      </div>
    </div>
  );
}

function describe({ item, check }: Point): string {
  return `${item.name}\n${describeCheck(check)}`;
}
