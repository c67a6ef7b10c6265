/** Search and "Problems only": which items each tree keeps, and which scopes open to show them. */

import { type Index, type Item, isFault, opposite, SIDES, type Side } from "./items";
import { ancestors, counterparts, twin } from "./links";

export interface Filtered {
  /** The hits, the scopes around them, and all below them. */
  kept: Set<Item>;
  /** The outermost items that match. */
  hits: Item[];
  /** The ids of the scopes around the first hits. Nobody reads thousands of rows, and they would be slow to list. */
  open: string[];
}

const MOST_OPENED = 200;

/** Null where nothing is filtered. A side with no match of its own shows the counterparts of the other's. */
export function filterTrees(index: Index, query: string, problemsOnly: boolean): Record<Side, Filtered> | null {
  const words = searchWords(query);
  if (!words.length && !problemsOnly) return null;
  const matches = (item: Item) =>
    (!problemsOnly || isProblem(item, index)) && words.every((word) => searchText(item).includes(word));
  const found = { tf: index.items.tf.filter(matches), onnx: index.items.onnx.filter(matches) };
  const [tf, onnx] = SIDES.map((side) => {
    const own = found[side];
    if (own.length) return keep(index.items[side], new Set(own), problemsOnly);
    const linked = outermost(found[opposite(side)]).flatMap(counterparts);
    return keep(index.items[side], new Set(linked), false);
  }) as [Filtered, Filtered];
  return { tf, onnx };
}

export function searchWords(query: string): string[] {
  return query.normalize().toLowerCase().split(/\s+/).filter(Boolean);
}

function isProblem(item: Item, index: Index): boolean {
  const own = (other: Item | undefined) => other !== undefined && (isFault(other) || other.findings.length > 0);
  return item.side === "tf" ? own(item) : own(twin(item, index)) || item.links.some(own);
}

const texts = new WeakMap<Item, string>();

function searchText(item: Item): string {
  let text = texts.get(item);
  if (text === undefined) {
    text = `${item.name} ${item.type}`.normalize().toLowerCase();
    texts.set(item, text);
  }
  return text;
}

function outermost(items: Item[]): Item[] {
  const all = new Set<Item | null>(items);
  return items.filter((item) => !all.has(item.parent));
}

/** Everything below a path matches that path, so only problems count as hits inside another hit. */
function keep(items: Item[], matching: Set<Item>, nested: boolean): Filtered {
  const kept = new Set<Item>();
  const hits: Item[] = [];
  for (const item of items) {
    const inherited = kept.has(item.parent as Item);
    if (!inherited && !matching.has(item)) continue;
    kept.add(item);
    if (!inherited || (nested && matching.has(item))) hits.push(item);
  }
  for (const hit of hits) {
    for (let above = hit.parent; above?.parent && !kept.has(above); above = above.parent) kept.add(above);
  }
  const open = hits.slice(0, MOST_OPENED).flatMap((hit) => ancestors(hit).map((scope) => scope.id));
  return { kept, hits, open };
}
