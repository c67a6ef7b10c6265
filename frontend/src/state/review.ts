/** What the user is looking at in the shown mapping. Ids outlive a mapping, so it all survives an export. */

import { computed, signal } from "@preact/signals";
import { filterTrees, keeping } from "../model/filter";
import { buildIndex, type Item, scopeId } from "../model/items";
import { counterparts, twin } from "../model/links";
import { type MeasureName, measuresOf } from "../model/measures";
import { review } from "./exports";

export const VIEWS = ["trees", "graph", "names"] as const;
export type View = (typeof VIEWS)[number];

export const view = signal<View>("trees");
export const query = signal("");
export const problemsOnly = signal(false);
/** It waits, with no effect, while the mapping lacks that measure. */
export const sortName = signal<MeasureName | null>(null);
export const selectedId = signal<string | null>(null);
/** The scope that the user opened in the graph view. Null draws the one around the selection. */
export const openedId = signal<string | null>(null);

export const index = computed(() => review.value && buildIndex(review.value));
export const measures = computed(() => (index.value ? measuresOf(index.value) : []));
export const sorting = computed(() => measures.value.find(({ name }) => name === sortName.value) ?? null);
export const selected = computed(() => index.value?.byId.get(selectedId.value ?? "") ?? null);

/** The selection's ops or nodes on the other side, and a selected scope's twin. */
export const linked = computed<Item[]>(() => {
  if (!selected.value || !index.value) return [];
  const same = twin(selected.value, index.value);
  return [...(same ? [same] : []), ...counterparts(selected.value)];
});

export const found = computed(() => index.value && filterTrees(index.value, query.value, problemsOnly.value));
/** No search hides a counterpart of the selection. */
export const filtered = computed(() => found.value && keeping(found.value, linked.value));

/** The scope that the graph view draws. */
export const drawn = computed(() => {
  const id = openedId.value ?? scopeId(selected.value?.parent?.name ?? "");
  return index.value?.byId.get(id) ?? index.value?.roots.tf;
});
