/** The ways in which the selection moves: by the user's hand, by a search, to a fault, and to another run. */

import { batch, effect, signal, untracked } from "@preact/signals";
import { type Item, opposite, SIDES, scopeId } from "../model/items";
import { isWithin } from "../model/links";
import { justEnded } from "./exporting";
import { result } from "./exports";
import { drawn, found, index, openedId, problemsOnly, query, selected, selectedId, type View, view } from "./review";
import { runId } from "./runs";
import { TreeState } from "./tree";

export const trees = { tf: new TreeState("tf", select), onnx: new TreeState("onnx", select) };

/** Counts selections, so that selecting an item again still scrolls to it. */
export const selections = signal(0);

/** Selects an item and reveals it everywhere. The graph view goes to it, unless `inGraph` says it was picked there. */
export function select(item: Item | null, inGraph = false): void {
  batch(() => {
    const expanded = item !== null && trees[item.side].expanded.value.has(item.id);
    openedId.value = inGraph ? (drawn.value?.id ?? null) : null;
    selectedId.value = item?.parent ? item.id : null;
    if (item?.parent && found.value?.[item.side].keeps(item) === false) filter("", false);
    reveal(expanded);
  });
}

/** Brings the selection into sight in both trees. */
export function reveal(expanded = false): void {
  selections.value++;
  const item = selected.value;
  if (!item) return;
  const [own, other] = [trees[item.side], trees[opposite(item.side)]];
  own.toggle(item, expanded);
  own.cursorId.value = item.id;
  other.cursorId.value = null;
  other.forgetCollapsed();
}

/** Draws the inside of a scope. On the way up, the scope that was left is selected, unless it holds the selection. */
export function open(scope: Item): void {
  batch(() => {
    const left = drawn.value;
    if (!selected.value && left && isWithin(left, scope)) select(left);
    openedId.value = scopeId(scope.name);
  });
}

export function show(name: View): void {
  batch(() => {
    view.value = name;
    if (name === "graph") selectBestHit();
  });
}

/** The graph view shows a search by selecting a hit: the one of exactly that name, or else the first. */
export function selectBestHit(): void {
  const hits = SIDES.flatMap((side) => found.value?.[side].hits ?? []);
  if (!hits.length || (selected.value && found.value?.[selected.value.side].keeps(selected.value))) return;
  const text = query.value.trim().toLowerCase();
  select(hits.find(({ name, label }) => [name.toLowerCase(), label.toLowerCase()].includes(text)) ?? hits[0] ?? null);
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
  const hits = found.value?.[selected.value?.side ?? "tf"].hits ?? [];
  const at = hits.indexOf(selected.value as Item);
  const next = hits.at(at < 0 ? Math.min(step, 0) : (at + step) % hits.length);
  if (next) select(next);
}

export function switchRun(id: string): void {
  batch(() => {
    select(null);
    filter("", false);
    for (const side of SIDES) trees[side].reset();
    runId.value = id;
  });
}

/** Opens a new export on its first fault. A reload, or a link, keeps its own selection. */
export function followMappings(): void {
  effect(() => {
    const shown = index.value;
    untracked(() => {
      const fault = shown?.items.tf.find((item) => item.blame);
      const item = selected.value;
      if (fault && (result.value?.id === justEnded || !item)) select(fault);
      else if (item) reveal(trees[item.side].expanded.value.has(item.id));
    });
  });
}
