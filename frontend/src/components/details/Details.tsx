/** The panel under the trees and graphs: all that is known of the selection, or of the model without one. */

import { mdiChevronDown, mdiChevronUp, mdiClose } from "@mdi/js";
import { signal } from "@preact/signals";
import { type Index, type Item, scopeId } from "../../model/items";
import { select } from "../../state/navigation";
import { selected } from "../../state/review";
import { settings } from "../../state/runs";
import { IconButton } from "../Icon";
import { FateChip, Name } from "../marks";
import { CutActions } from "./CutActions";
import { ItemFacts } from "./ItemFacts";
import { KeepFloat } from "./KeepFloat";
import { ModelFacts } from "./ModelFacts";
import { Snippet } from "./Snippet";

const open = signal(true);

export function Details({ index }: { index: Index }) {
  const item = subject(selected.value, index);
  const exports = settings.value.compared === null;
  const toggle = () => {
    open.value = !open.value;
  };
  return (
    <section class={`details ${open.value ? "open" : ""}`} aria-label="Details">
      <header>
        <span class="tag">{item?.kind ?? "model"}</span>
        <h2 class="clipped">
          <Name title={item?.name}>{item?.name ?? index.mapping.name}</Name>
        </h2>
        <span class="muted clipped details-type">{item?.type ?? index.mapping.source.kind}</span>
        {item && <FateChip item={item} />}
        <span class="spacer" />
        {item && exports && <KeepFloat item={item} />}
        {item && exports && <CutActions item={item} index={index} />}
        {item && <IconButton path={mdiClose} label="Clear the selection" onClick={() => select(null)} />}
        <IconButton
          path={open.value ? mdiChevronDown : mdiChevronUp}
          label={open.value ? "Hide details" : "Show details"}
          onClick={toggle}
        />
      </header>
      {open.value && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and the keyboard must reach it
        <div class="details-body" key={item?.id} tabIndex={0}>
          {item ? <ItemFacts item={item} index={index} /> : <ModelFacts index={index} />}
          {item && <Snippet item={item} index={index} />}
        </div>
      )}
    </section>
  );
}

/** A scope is one thing, on whichever side it was selected. */
function subject(item: Item | null, index: Index): Item | null {
  return (item?.kind === "scope" && index.byId.get(scopeId(item.name))) || item;
}
