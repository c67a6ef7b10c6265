/** The ways in which the selection moves: by the user's hand, by a search, to a fault, and to another run. */

import { batch, effect, signal, untracked } from "@preact/signals";
import { type Item, opposite, SIDES } from "../model/items";
import { filtered, graphPath, index, problemsOnly, query, selected, selectedId } from "./review";
import { chooseRun, chosen } from "./runs";
import { TreeState } from "./tree";

export const trees = { tf: new TreeState("tf", select), onnx: new TreeState("onnx", select) };

/** Counts selections, so that selecting an item again still scrolls to it. */
export const selections = signal(0);

/** Selects an item and reveals it everywhere. The graph view goes to it, unless `inGraph` says it was picked there. */
export function select(item: Item | null, inGraph = false): void {
  batch(() => {
    const expanded = item !== null && trees[item.side].expanded.value.has(item.id);
    selections.value++;
    selectedId.value = item?.parent ? item.id : null;
    if (!inGraph) graphPath.value = (item?.kind === "scope" && item.children.length ? item : item?.parent)?.name ?? "";
    if (!item?.parent) return;
    if (filtered.value?.[item.side].keeps(item) === false) filter("", false);
    const [own, other] = [trees[item.side], trees[opposite(item.side)]];
    own.toggle(item, expanded);
    own.cursorId.value = item.id;
    other.cursorId.value = null;
    other.forgetCollapsed();
  });
}

export function filter(text: string, problems: boolean): void {
  batch(() => {
    query.value = text;
    problemsOnly.value = problems;
    for (const side of SIDES) trees[side].forgetCollapsed();
  });
}

/** Selects the search's next hit, or with a `step` of -1 the one before. */
export function selectHit(step: 1 | -1): void {
  const hits = filtered.value?.[selected.value?.side ?? "tf"].hits ?? [];
  const at = hits.indexOf(selected.value as Item);
  const next = hits.at(at < 0 ? Math.min(step, 0) : (at + step) % hits.length);
  if (next) select(next);
}

export function switchRun(id: string): void {
  batch(() => {
    select(null);
    filter("", false);
    for (const side of SIDES) trees[side].reset();
    chooseRun(id);
  });
}

/** Selects an item by its id as soon as a mapping has it. */
export function selectWhenShown(id: string | null): void {
  selectedId.value = id;
  if (selected.value) select(selected.value);
}

/** Opens a new export on its first fault. A link to an earlier one keeps its own selection. */
export function followMappings(): void {
  effect(() => {
    const shown = index.value;
    untracked(() => {
      const fault = shown?.items.tf.find((item) => item.blame);
      const item = chosen.value?.showsEarlierExport() ? (selected.value ?? fault) : (fault ?? selected.value);
      if (item) select(item);
    });
  });
}
