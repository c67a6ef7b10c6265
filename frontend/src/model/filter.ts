/** Search and "Problems only": which items each tree keeps, and which scopes open to show them. */

import { type Index, type Item, isFault, opposite, SIDES, type Side } from "./items";
import { ancestors, twin } from "./links";

export interface Filtered {
  /** True of the hits, the scopes around them, and what lies below them. */
  keeps: (item: Item) => boolean;
  /** The outermost items that match. */
  hits: Item[];
  /** The ids of the scopes around the first hits. Nobody reads thousands of rows, and they would be slow to list. */
  open: string[];
}

/** A flag for each item of one side, by its `serial`. A `Set` is too slow to fill on each keystroke. */
type Flags = Uint8Array;

const MOST_OPENED = 100;

/** Null where nothing is filtered. A side with no match of its own shows the counterparts of the other's. */
export function filterTrees(index: Index, query: string, problemsOnly: boolean): Record<Side, Filtered> | null {
  const words = searchWords(query);
  if (!words.length && !problemsOnly) return null;
  const own = (side: Side) => {
    const texts = searchTexts(index)[side];
    const matches = (item: Item) =>
      words.every((word) => texts[item.serial]?.includes(word)) && (!problemsOnly || isProblem(item, index));
    return keep(index.items[side], matches, problemsOnly);
  };
  const found = { tf: own("tf"), onnx: own("onnx") };
  const [empty, ...alsoEmpty] = SIDES.filter((side) => !found[side].hits.length);
  if (!empty || alsoEmpty.length) return found;
  const other = found[opposite(empty)];
  return { ...found, [empty]: keep(index.items[empty], (item) => item.links.some(other.keeps), false) };
}

/** Also keeps these items, which lie on one side. A filter that keeps them already is not replaced. */
export function keeping(found: Record<Side, Filtered>, items: Item[]): Record<Side, Filtered> {
  const hidden = items.filter((item) => !found[item.side].keeps(item));
  const side = hidden[0]?.side;
  if (!side) return found;
  const added = new Set(hidden.flatMap((item) => [item, ...ancestors(item)]));
  return { ...found, [side]: { ...found[side], keeps: (item: Item) => found[side].keeps(item) || added.has(item) } };
}

export function searchWords(query: string): string[] {
  return query.normalize().toLowerCase().split(/\s+/).filter(Boolean);
}

const textsOf = new WeakMap<Index, Record<Side, string[]>>();

/** What a search looks through. It is worked out once for an index, which can be done ahead of need. */
export function searchTexts(index: Index): Record<Side, string[]> {
  const text = ({ name, type, ports, node }: Item) => `${name} ${type} ${ports} ${node?.original_name ?? ""}`;
  const of = (side: Side) => index.items[side].map((item) => text(item).normalize().toLowerCase());
  const texts = textsOf.get(index) ?? { tf: of("tf"), onnx: of("onnx") };
  textsOf.set(index, texts);
  return texts;
}

function isProblem(item: Item, index: Index): boolean {
  const own = (other: Item | undefined) => other !== undefined && (isFault(other) || other.findings.length > 0);
  return item.side === "tf" ? own(item) : own(twin(item, index)) || item.links.some(own);
}

/** All below a path matches that path. A scope inside a problem, though, is only kept for a problem of its own. */
function keep(items: Item[], matches: (item: Item) => boolean, problems: boolean): Filtered {
  const kept: Flags = new Uint8Array(items.length);
  const keeps = (item: Item) => item.parent !== null && kept[item.serial] === 1;
  const hits: Item[] = [];
  for (const item of items) {
    const inherited = keeps(item.parent as Item) && !(problems && item.kind === "scope");
    const hit = (!inherited || problems) && matches(item);
    if (hit) hits.push(item);
    if (hit || inherited) kept[item.serial] = 1;
  }
  for (const hit of hits) {
    for (let above = hit.parent; above?.parent && !keeps(above); above = above.parent) kept[above.serial] = 1;
  }
  const open = hits.slice(0, MOST_OPENED).flatMap((hit) => ancestors(hit).map((scope) => scope.id));
  return { keeps, hits, open };
}
