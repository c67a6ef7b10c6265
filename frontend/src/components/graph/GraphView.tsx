/** One scope as two graphs: TensorFlow's ops beside ONNX's nodes. */

import { mdiChevronRight } from "@mdi/js";
import { signal } from "@preact/signals";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Index, Item } from "../../model/items";
import { ancestors } from "../../model/links";
import { open, select } from "../../state/navigation";
import { drawn, selected } from "../../state/review";
import { Icon } from "../Icon";
import { isInField } from "../keys";
import { Name } from "../marks";
import { NoNodes } from "../NoNodes";
import { GraphPane } from "./GraphPane";

const constants = signal(false);

export function GraphView({ index }: { index: Index }) {
  const scope = drawn.value ?? index.roots.tf;
  const way = scope.parent ? [index.roots.tf, ...ancestors(scope).reverse(), scope] : [scope];
  const props = { index, path: scope.name, constants: constants.value };
  const frame = useRef<HTMLDivElement>(null);
  const side = useRef("tf");
  const noteSide = (event: FocusEvent) => {
    side.current = (event.target as Element).closest(".graph.onnx") ? "onnx" : "tf";
  };
  // The button that led to another scope is gone, and has taken the focus along.
  useLayoutEffect(() => {
    if (!document.hasFocus() || document.activeElement !== document.body) return;
    const places = [`.${side.current} .linked .box-body`, `.${side.current} .box-body`, ".box-body"];
    places
      .map((place) => frame.current?.querySelector<HTMLElement>(place))
      .find(Boolean)
      ?.focus();
  }, [scope]);
  useEffect(() => {
    document.addEventListener("keydown", onEscape);
    return () => document.removeEventListener("keydown", onEscape);
  }, []);
  return (
    <div ref={frame} class="graphs" onFocusIn={noteSide}>
      <div class="graphs-bar">
        <nav aria-label="Scope shown" class="crumbs">
          {way.map((item) => (
            <Crumb
              key={item.id}
              item={item}
              label={item.label || index.mapping.name || "model"}
              last={item === scope}
            />
          ))}
        </nav>
        <label class="check">
          <input
            type="checkbox"
            checked={constants.value}
            onChange={(event) => {
              constants.value = event.currentTarget.checked;
            }}
          />
          Weights and constants
        </label>
      </div>
      <GraphPane side="tf" title="TensorFlow" {...props} />
      {index.mapping.nodes.length ? <GraphPane side="onnx" title="ONNX" {...props} /> : <NoNodes />}
    </div>
  );
}

/** Clears a selection in the scope that is drawn, or else leaves that scope. */
function onEscape(event: KeyboardEvent): void {
  if (event.key !== "Escape" || isInField(event)) return;
  const [scope, item] = [drawn.value, selected.value];
  if (scope?.parent && (!item || (item.kind === "scope" && item.name === scope.name))) open(scope.parent);
  else select(null, true);
}

function Crumb({ item, label, last }: { item: Item; label: string; last: boolean }) {
  if (last) {
    return (
      <span class="crumb" aria-current="location">
        <Name>{label}</Name>
      </span>
    );
  }
  return (
    <>
      <button type="button" class="link crumb" onClick={() => open(item)}>
        <Name>{label}</Name>
      </button>
      <Icon path={mdiChevronRight} tone="faint" />
    </>
  );
}
