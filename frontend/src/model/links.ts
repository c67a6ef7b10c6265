/** What an item of one tree is in the other. */

import { type Index, type Item, isConstant, opposite, scopeId } from "./items";

/** The scopes around an item, innermost first, without the root. */
export function ancestors(item: Item): Item[] {
  const found = [];
  for (let above = item.parent; above?.parent; above = above.parent) found.push(above);
  return found;
}

export function isWithin(item: Item, scope: Item): boolean {
  let at: Item | null = item;
  while (at && at !== scope) at = at.parent;
  return at === scope;
}

export function holdsScopes(item: Item): boolean {
  return item.children.some((child) => child.kind === "scope");
}

/** The ops or nodes in and below a scope, or the op or node itself. */
export function leaves(item: Item, found: Item[] = []): Item[] {
  if (item.kind !== "scope") found.push(item);
  for (const child of item.children) leaves(child, found);
  return found;
}

/** The scope of the same path in the other tree. */
export function twin(item: Item, index: Index): Item | undefined {
  return item.kind === "scope" ? index.byId.get(scopeId(item.name, opposite(item.side))) : undefined;
}

/** The nodes that an op or scope became, or the ops that a node or scope came from. */
export function counterparts(item: Item): Item[] {
  const found = new Set<Item>();
  for (const leaf of leaves(item)) for (const link of leaf.links) found.add(link);
  return [...found];
}

/** Whether a counterpart lies outside the scope that the item is or is in, as after a fusion. */
export function isForeign(counterpart: Item, item: Item): boolean {
  const home = item.kind === "scope" ? item.name : (item.parent?.name ?? "");
  const path = counterpart.kind === "scope" ? counterpart.name : (counterpart.parent?.name ?? "");
  if (item.kind === "scope") return home !== "" && path !== home && !path.startsWith(`${home}/`);
  return path !== home && (counterpart.kind !== "scope" || !home.startsWith(`${path}/`));
}

const MOST_REVEALED = 40;

/** The scopes of the other tree to expand, so that an item's counterparts show without unfolding a whole block. */
export function scopesToReveal(item: Item, index: Index): Item[] {
  const same = twin(item, index);
  const outside = counterparts(item).filter((other) => !same || !isWithin(other, same));
  const scopes = outside.slice(0, MOST_REVEALED).flatMap(ancestors);
  return same ? [same, ...ancestors(same), ...scopes] : scopes;
}

/** These would crowd out the node that does a scope's work. */
const PASS_A_VALUE_ON = new Set(["Identity", "QuantizeLinear", "DequantizeLinear"]);

/** An item's own type, or for a scope without one, the types of what it directly holds. */
export function describeType(item: Item): string {
  if (item.type) return item.type;
  const scopes = item.children.filter((child) => child.kind === "scope").length;
  if (scopes) return scopes === 1 ? "1 scope" : `${scopes} scopes`;
  const working = item.children.filter(
    (child) => !isConstant(child) && child.fate !== "removed" && !PASS_A_VALUE_ON.has(child.type),
  );
  const types = [...new Set((working.length ? working : item.children).map((child) => child.type))];
  return types.length > 3 ? `${types.slice(0, 3).join(", ")}, …` : types.join(", ");
}
