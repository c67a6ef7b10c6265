/** One scope as two graphs: TensorFlow's ops beside ONNX's nodes. */

import { mdiChevronRight } from "@mdi/js";
import { signal } from "@preact/signals";
import { type Index, type Item, scopeId } from "../../model/items";
import { ancestors } from "../../model/links";
import { select } from "../../state/navigation";
import { graphPath } from "../../state/review";
import { Icon } from "../Icon";
import { NoNodes } from "../NoNodes";
import { GraphPane } from "./GraphPane";

const constants = signal(false);

export function GraphView({ index }: { index: Index }) {
  const scope = index.byId.get(scopeId(graphPath.value)) ?? index.roots.tf;
  const way = scope.parent ? [index.roots.tf, ...ancestors(scope).reverse(), scope] : [scope];
  const props = { index, path: scope.name, constants: constants.value };
  return (
    <div class="graphs">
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

function Crumb({ item, label, last }: { item: Item; label: string; last: boolean }) {
  if (last) {
    return (
      <span class="name clipped" aria-current="location">
        {label}
      </span>
    );
  }
  return (
    <>
      <button type="button" class="link name clipped" onClick={() => select(item)}>
        {label}
      </button>
      <Icon path={mdiChevronRight} tone="faint" />
    </>
  );
}
