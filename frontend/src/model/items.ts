/** A mapping as two trees of items, TensorFlow's and ONNX's, whose leaves link to each other. */

import type { Check, Fate, Finding, ModelMapping, NodeEntry, OpEntry, Review, ScopeEntry, Shape } from "../protocol";
import { nameWithin, onnxShape } from "./format";

export type Side = "tf" | "onnx";
export const SIDES = ["tf", "onnx"] as const;
export const opposite = (side: Side): Side => (side === "tf" ? "onnx" : "tf");

export interface Item {
  /** Unique over both trees, and the same in every mapping of one model, so a link may hold it. */
  id: string;
  side: Side;
  /** Its position in `Index.items`, and -1 for the root. */
  serial: number;
  kind: "scope" | "op" | "node";
  /** A scope's path, or the whole name of an op or node. */
  name: string;
  /** The name without its parent's path. */
  label: string;
  type: string;
  /** Null for the root, whose name is "". */
  parent: Item | null;
  children: Item[];
  /** Sorts it among its siblings. */
  order: number;
  /** An op's nodes, or a node's ops. */
  links: Item[];
  /** The names of the model's inputs that it reads and outputs that it makes, which have no item of their own. */
  ports: string;
  findings: Finding[];
  /** Whether it is, or holds, an unsupported op or a failed check. */
  faulty: boolean;
  /** Set where a fault begins, rather than follows from an earlier one. */
  blame?: "unsupported" | "first to differ";
  shape?: Shape;
  fate?: Fate;
  /** The worst check of its outputs. */
  check?: Check;
  /** On both sides, the mapping's entry for the scope of this path. */
  scope?: ScopeEntry;
  op?: OpEntry;
  node?: NodeEntry;
}

export interface Index {
  mapping: ModelMapping;
  findings: Finding[];
  roots: Record<Side, Item>;
  /** Each side's items without its root, every parent before its children. */
  items: Record<Side, Item[]>;
  byId: Map<string, Item>;
}

export const scopeId = (path: string, side: Side = "tf") => (side === "tf" ? `scope:${path}` : `onnx-scope:${path}`);
export const opId = (name: string) => `op:${name}`;
export const nodeId = (name: string) => `node:${name}`;
/** The id of the op that makes a TensorFlow tensor. */
export const makerId = (tensor: string) => opId(tensor.replace(/:\d+$/, ""));

const CONSTANT_TYPES = new Set([
  "Const",
  "Variable",
  "ReadVariableOp",
  "VarHandleOp",
  "VariableV2",
  "Placeholder",
  "Constant",
]);

export function isConstant(item: Item): boolean {
  return item.kind !== "scope" && (item.fate === "folded" || CONSTANT_TYPES.has(item.type));
}

export function buildIndex({ mapping, findings }: Review): Index {
  const roots = { tf: create("tf", "scope", scopeId(""), ""), onnx: create("onnx", "scope", scopeId("", "onnx"), "") };
  const byId = new Map(SIDES.map((side) => [roots[side].id, roots[side]]));
  const index: Index = { mapping, findings, roots, items: { tf: [], onnx: [] }, byId };
  addOps(index);
  addNodes(index);
  for (const item of byId.values()) if (item.children.length > 1) item.children.sort((a, b) => a.order - b.order);
  nameFusedDims(index);
  markPorts(index);
  markFaults(index);
  for (const finding of findings) for (const item of itemsOf(finding, index)) item.findings.push(finding);
  return index;
}

/** The items that a finding is about. An input or output has none. */
export function itemsOf(finding: Finding, index: Index): Item[] {
  if (finding.target !== "scope" && finding.target !== "op") return [];
  return finding.names.flatMap((name) => index.byId.get(finding.target === "op" ? opId(name) : scopeId(name)) ?? []);
}

/** How much of its tolerance a check uses: above 1, it failed. */
export function severity(check: Check): number {
  if (check.status === "skipped") return -1;
  const used = check.error ? check.error / check.tolerance : 0;
  if (check.status === "passed") return Math.min(used, 1);
  return used > 1 ? used : Number.POSITIVE_INFINITY;
}

function worse(a: Check | undefined, b: Check | undefined): Check | undefined {
  return !a || (b && severity(b) > severity(a)) ? b : a;
}

function create(side: Side, kind: Item["kind"], id: string, name: string): Item {
  // Items that all have the same fields, in the same order, are several times faster to walk.
  return {
    id,
    side,
    serial: -1,
    kind,
    name,
    label: name,
    type: "",
    parent: null,
    children: [],
    order: -1,
    links: [],
    ports: "",
    findings: [],
    faulty: false,
    blame: undefined,
    shape: undefined,
    fate: undefined,
    check: undefined,
    scope: undefined,
    op: undefined,
    node: undefined,
  };
}

function attach(index: Index, item: Item, parent: Item): Item {
  item.parent = parent;
  item.label = nameWithin(item.name, parent.name);
  parent.children.push(item);
  item.serial = index.items[item.side].push(item) - 1;
  index.byId.set(item.id, item);
  return item;
}

function scopeAt(index: Index, side: Side, path: string): Item {
  const id = scopeId(path, side);
  const known = index.byId.get(id);
  if (known) return known;
  const parent = scopeAt(index, side, path.slice(0, Math.max(path.lastIndexOf("/"), 0)));
  return attach(index, create(side, "scope", id, path), parent);
}

function addOps(index: Index): void {
  for (const scope of index.mapping.scopes) {
    const item = scopeAt(index, "tf", scope.path);
    item.scope = scope;
    item.type = scope.type ?? "";
    item.fate = scope.fate;
    item.shape = scope.outputs[0]?.shape;
    item.check = scope.outputs.map((output) => output.check).reduce(worse, undefined);
  }
  const scopes = [...index.items.tf];
  index.mapping.ops.forEach((op, order) => {
    const item = attach(index, create("tf", "op", opId(op.name), op.name), scopeAt(index, "tf", op.scope));
    item.op = op;
    item.order = order;
    item.type = op.type;
    item.fate = op.fate;
    item.shape = op.shape;
    // A graph may list its weights long before they are used, so they do not place a scope.
    if (isConstant(item)) return;
    for (let scope = item.parent; scope && scope.order < 0; scope = scope.parent) scope.order = order;
  });
  scopes.forEach((scope, position) => {
    if (scope.order < 0) scope.order = scopes[position - 1]?.order ?? 0;
  });
}

/** Orders the scopes like TensorFlow's, so that the trees run in parallel, and each scope's nodes like the file. */
function addNodes(index: Index): void {
  const latest = new Map<Item, number>();
  for (const node of index.mapping.nodes) {
    const parent = scopeAt(index, "onnx", node.scope);
    const item = attach(index, create("onnx", "node", nodeId(node.name), node.name), parent);
    item.links = node.ops.flatMap((name) => index.byId.get(opId(name)) ?? []);
    for (const op of item.links) op.links.push(item);
    const own = item.links.find((op) => op.fate === "converted") ?? item.links[0];
    const order = Math.max(latest.get(parent) ?? 0, own?.order ?? 0);
    latest.set(parent, order);
    Object.assign(item, { node, order, type: node.type, shape: node.shape });
    for (let scope: Item | null = parent; scope; scope = scope.parent) scope.shape = node.shape;
  }
  for (const item of index.items.onnx) {
    const twin = item.kind === "scope" && index.byId.get(scopeId(item.name));
    if (!twin) continue;
    Object.assign(item, { scope: twin.scope, order: twin.order });
    // The last node is only a guess at the scope's result. It may lie in a loop's body, and count the steps.
    const output = twin.scope?.outputs[0];
    if (output?.onnx) item.shape = onnxShape(output.shape, output.perm);
  }
}

/** No tensor of the file holds a fused value, so its free dimensions have no names. Its node's output lends them. */
function nameFusedDims({ items, byId }: Index): void {
  for (const item of items.tf) {
    const own = item.shape;
    if (!own?.includes(null)) continue;
    const tensor = item.scope?.outputs[0]?.tensor;
    const node = (tensor ? byId.get(makerId(tensor)) : item)?.links.at(-1)?.node;
    const [perm] = Object.values(node?.perms ?? {});
    const lent = perm ? perm.map((axis) => node?.shape?.[axis] ?? null) : node?.shape;
    const fits = lent?.length === own.length && own.every((dim, axis) => dim === null || dim === lent[axis]);
    if (fits) item.shape = lent;
  }
}

function markPorts({ mapping, items, byId }: Index): void {
  const add = (item: Item, name: string) => {
    item.ports = item.ports ? `${item.ports}, ${name}` : name;
  };
  const mark = (item: Item, tensors: string[], ports: Map<string, string>) => {
    for (const tensor of tensors) {
      const name = ports.get(tensor);
      if (name !== undefined) add(item, name);
    }
  };
  const inputs = new Map(mapping.inputs.map(({ tensor, name }) => [tensor, name]));
  for (const item of items.tf) mark(item, item.op?.inputs ?? [], inputs);
  for (const { tensor, name } of mapping.outputs) {
    const maker = byId.get(makerId(tensor));
    if (maker) add(maker, name);
  }
  const names = new Map([...mapping.inputs, ...mapping.outputs].map(({ name }) => [name, name]));
  for (const item of items.onnx) {
    mark(item, item.node?.inputs ?? [], names);
    mark(item, item.node?.outputs ?? [], names);
  }
}

function markFaults(index: Index): void {
  for (const port of index.mapping.outputs) {
    const maker = index.byId.get(makerId(port.tensor));
    if (maker) maker.check = worse(maker.check, port.check);
  }
  const first = firstDifference(index);
  if (first) first.blame = "first to differ";
  for (const item of index.items.tf) {
    if (item.op?.unsupported !== undefined) item.blame = "unsupported";
    if (!isFault(item)) continue;
    for (let above: Item | null = item; above && !above.faulty; above = above.parent) above.faulty = true;
  }
}

/** The first scope that differs, or else the op that makes an output that differs. */
function firstDifference({ mapping, byId }: Index): Item | undefined {
  if (mapping.verification.first_difference) return byId.get(scopeId(mapping.verification.first_difference));
  const differing = mapping.outputs.find((port) => port.check?.status === "failed");
  return differing && byId.get(makerId(differing.tensor));
}

export function isFault(item: Item): boolean {
  return item.blame !== undefined || item.check?.status === "failed";
}
