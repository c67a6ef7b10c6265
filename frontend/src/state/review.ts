/** What the user is looking at in the shown mapping. Ids outlive a mapping, so it all survives an export. */

import { computed, signal } from "@preact/signals";
import { filterTrees } from "../model/filter";
import { buildIndex, type Item } from "../model/items";
import { counterparts, twin } from "../model/links";
import { chosen } from "./runs";

export const VIEWS = ["trees", "graph", "names"] as const;
export type View = (typeof VIEWS)[number];

export const view = signal<View>("trees");
export const query = signal("");
export const problemsOnly = signal(false);
export const selectedId = signal<string | null>(null);
/** The scope that the graph view draws. */
export const graphPath = signal("");

const review = computed(() => chosen.value?.review.value ?? null);
export const index = computed(() => review.value && buildIndex(review.value));
export const filtered = computed(() => index.value && filterTrees(index.value, query.value, problemsOnly.value));
export const selected = computed(() => index.value?.byId.get(selectedId.value ?? "") ?? null);

/** The selection's ops or nodes on the other side, and a selected scope's twin. */
export const linked = computed<Item[]>(() => {
  if (!selected.value || !index.value) return [];
  const same = twin(selected.value, index.value);
  return [...(same ? [same] : []), ...counterparts(selected.value)];
});
