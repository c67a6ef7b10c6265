/** One scope of one side as a graph: its children are the boxes, and what lies outside is a pill at the border. */

import { type Index, type Item, isConstant, makerId, type Side, scopeId } from "./items";
import { counterparts, isWithin } from "./links";

export interface Vertex {
  id: string;
  /** A `box` is one of the members. A `port` is an input or output of the model, and a `neighbour` any other item. */
  role: "box" | "port" | "neighbour";
  label: string;
  item?: Item;
}

export interface Graph {
  vertices: Vertex[];
  edges: [string, string][];
}

/** What to draw for a scope: its children, and on the ONNX side also the nodes elsewhere that absorbed its ops. */
export function members(index: Index, side: Side, path: string, constants: boolean): Item[] {
  const scope = index.byId.get(scopeId(path, side));
  const own = scope?.children ?? [];
  const source = side === "onnx" && path ? index.byId.get(scopeId(path)) : undefined;
  const absorbing = source ? counterparts(source).filter((node) => !scope || !isWithin(node, scope)) : [];
  const all = [...absorbing, ...own];
  const working = constants ? all : all.filter((item) => !isConstant(item));
  return working.length ? working : all;
}

export function buildGraph(index: Index, side: Side, boxes: Item[]): Graph {
  const wiring = wiringOf(index, side);
  const vertices = new Map<string, Vertex>();
  const edges = new Map<string, [string, string]>();
  const boxOf = new Map<Item, Item>();
  for (const item of boxes) {
    vertices.set(item.id, { id: item.id, role: "box", label: item.label, item });
    for (const leaf of steps(item)) boxOf.set(leaf, item);
  }
  const around = new Set<Item | null>();
  for (const box of boxes) for (let above = box.parent; above; above = above.parent) around.add(above);

  const connect = (from: string, to: string) => from !== to && edges.set(JSON.stringify([from, to]), [from, to]);
  const border = (end: "in" | "out", other: Item | string, box: Item) => {
    const vertex = pill(end, other, around);
    vertices.set(vertex.id, vertex);
    if (end === "in") connect(vertex.id, box.id);
    else connect(box.id, vertex.id);
  };
  for (const [leaf, box] of boxOf) {
    for (const source of wiring.sources.get(leaf) ?? []) {
      const inside = typeof source !== "string" && boxOf.get(source);
      if (inside) connect(inside.id, box.id);
      else if (typeof source === "string" || !isConstant(source)) border("in", source, box);
    }
    for (const reader of wiring.readers.get(leaf) ?? []) {
      if (typeof reader === "string" || !(boxOf.has(reader) || isConstant(reader))) border("out", reader, box);
    }
  }
  return { vertices: [...vertices.values()], edges: [...edges.values()] };
}

/** The ops or nodes in and below an item, and the scopes that have none, such as a dropout. */
function steps(item: Item): Item[] {
  return item.children.length ? item.children.flatMap(steps) : [item];
}

/** An outside item is shown as its outermost scope that does not also hold the boxes. */
function pill(end: string, other: Item | string, around: Set<Item | null>): Vertex {
  if (typeof other === "string") return { id: `${end} port ${other}`, role: "port", label: other };
  let item = other;
  while (item.parent && !around.has(item.parent)) item = item.parent;
  return { id: `${end} ${item.id}`, role: "neighbour", label: item.name, item };
}

/** What each op or node reads from and is read by. A string is the name of an input or output of the model. */
interface Wiring {
  sources: Map<Item, (Item | string)[]>;
  readers: Map<Item, (Item | string)[]>;
}

const wirings = new WeakMap<Item, Wiring>();

function wiringOf(index: Index, side: Side): Wiring {
  const wiring = wirings.get(index.roots[side]) ?? wire(index, side);
  wirings.set(index.roots[side], wiring);
  return wiring;
}

function wire(index: Index, side: Side): Wiring {
  const key = side === "tf" ? "tensor" : "name";
  const makers = new Map<string, Item | string>(index.mapping.inputs.map((port) => [port[key], port.name]));
  for (const item of index.items[side]) for (const tensor of item.node?.outputs ?? []) makers.set(tensor, item);
  const makerOf = (tensor: string) => makers.get(tensor) ?? (side === "tf" ? index.byId.get(makerId(tensor)) : null);

  const wiring: Wiring = { sources: new Map(), readers: new Map() };
  const connect = (maker: Item | string, reader: Item | string) => {
    if (typeof reader !== "string") append(wiring.sources, reader, maker);
    if (typeof maker !== "string") append(wiring.readers, maker, reader);
  };
  // A scope without ops hands on the tensor that it was given, to all that read it later.
  const passers = new Map<string, Item[]>();
  for (const item of side === "tf" ? index.items.tf : []) {
    for (const { tensor } of item.children.length ? [] : (item.scope?.outputs ?? [])) {
      const maker = passers.get(tensor)?.at(-1) ?? makerOf(tensor);
      if (maker) connect(maker, item);
      append(passers, tensor, item);
    }
  }
  const read = (tensor: string, reader: Item | string) => {
    const passed = passers.get(tensor)?.filter((scope) => typeof reader === "string" || comesAfter(reader, scope));
    const maker = passed?.at(-1) ?? (tensor && makerOf(tensor));
    if (maker) connect(maker, reader);
  };
  for (const item of index.items[side]) for (const tensor of (item.op ?? item.node)?.inputs ?? []) read(tensor, item);
  for (const port of index.mapping.outputs) read(port[key], port.name);
  return wiring;
}

/** A scope without ops has a place only among the scopes, which are listed in the order of computation. */
function comesAfter(op: Item, scope: Item): boolean {
  const home = op.parent as Item;
  return isWithin(scope, home) ? op.order > scope.order : home.serial > scope.serial;
}

function append<K, V>(lists: Map<K, V[]>, key: K, value: V): void {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}
