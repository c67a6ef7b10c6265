/**
 * Places a graph from top to bottom, in rows, in one pass.
 *
 * A flat model is a chain of hundreds of boxes, or of thousands. General layout libraries take seconds for that, or
 * overflow their stack, and they bend the chain around every residual edge. Here the chain stays straight, and an edge
 * that skips rows runs beside it in a lane.
 */

import type { Graph, Vertex } from "./graph";
import { isConstant } from "./items";

export interface Rect {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Placed extends Vertex, Rect {}

export interface Edge {
  /** SVG path data. */
  path: string;
  top: number;
  bottom: number;
}

export interface Layout {
  width: number;
  height: number;
  /** In the order of their rows. */
  vertices: Placed[];
  edges: Edge[];
}

type Point = [x: number, y: number];

interface Spot {
  vertex: Vertex;
  sources: Spot[];
  readers: Spot[];
  /** -1 until it has one. */
  row: number;
  /** Of its centre, like `y`. */
  x: number;
  y: number;
  /** The corners of the lane that takes its value past rows. */
  lane: Point[];
}

const BOX = { width: 216, height: 44 };
const PILL = { width: 150, height: 24 };
const GAP = { x: 16, y: 26 };
/** Further edges go straight to their end, behind the boxes. */
const MOST_LANES = 30;

const sizeOf = ({ vertex }: Spot) => (vertex.role === "box" ? BOX : PILL);

export function layOut(graph: Graph): Layout {
  const spots = new Map<string, Spot>();
  for (const vertex of graph.vertices) {
    spots.set(vertex.id, { vertex, sources: [], readers: [], row: -1, x: 0, y: 0, lane: [] });
  }
  for (const [from, to] of graph.edges) {
    const [source, reader] = [spots.get(from), spots.get(to)] as [Spot, Spot];
    source.readers.push(reader);
    reader.sources.push(source);
  }
  const rows = intoRows([...spots.values()]);
  const height = place(rows);
  const all = rows.flat();
  const left = all.reduce((least, spot) => Math.min(least, spot.x - sizeOf(spot).width / 2), 0);
  const vertices = all.map((spot) => {
    const size = sizeOf(spot);
    return { ...spot.vertex, ...size, x: spot.x - size.width / 2 - left, y: spot.y - size.height / 2 };
  });
  return {
    width: vertices.reduce((most, { x, width }) => Math.max(most, x + width), 0),
    height,
    vertices,
    edges: all.flatMap((source) => source.readers.map((reader) => edge(source, reader, left))),
  };
}

/** Each spot lies below its sources. A circle, as through a shared layer, is entered at the spot that comes first. */
function intoRows(spots: Spot[]): Spot[][] {
  const missing = new Map(spots.map((spot) => [spot, spot.sources.length]));
  const order: Spot[] = [];
  const add = (spot: Spot) => {
    spot.row = spot.sources.reduce((row, source) => Math.max(row, source.row + 1), 0);
    order.push(spot);
  };
  spots.filter((spot) => !spot.sources.length).forEach(add);
  let earliest = 0;
  for (let done = 0; done < spots.length; done++) {
    while (done === order.length) {
      const spot = spots[earliest++] as Spot;
      if (spot.row < 0) add(spot);
    }
    for (const reader of (order[done] as Spot).readers) {
      missing.set(reader, (missing.get(reader) ?? 0) - 1);
      if (!missing.get(reader) && reader.row < 0) add(reader);
    }
  }
  // Inputs and weights move down to where they are first read.
  for (const spot of order.reverse()) {
    const { sources, readers, vertex } = spot;
    if (!readers.length || (sources.length && !(vertex.item && isConstant(vertex.item)))) continue;
    spot.row = Math.max(spot.row, readers.reduce((row, reader) => Math.min(row, reader.row), Infinity) - 1);
  }
  const rows: Spot[][] = [];
  for (const spot of spots) {
    rows[spot.row] ??= [];
    rows[spot.row]?.push(spot);
  }
  return Array.from(rows, (row) => row ?? []);
}

/** Puts each spot under its sources, as far as its row has room. Returns the height of all rows. */
function place(rows: Spot[][]): number {
  let top = 0;
  let trunk = 0;
  let lanes: { of: Spot; x: number; end: number }[] = [];
  rows.forEach((row, number) => {
    lanes = lanes.filter(({ end }) => end > number);
    for (const spot of row) {
      const above = spot.sources.filter((source) => source.row < number);
      spot.x = above.length ? above.reduce((sum, { x }) => sum + x, 0) / above.length : trunk;
    }
    // A lane gives way to a box, and so does an input that joins from the side.
    spread([
      ...row.map((spot) => ({ at: spot, width: sizeOf(spot).width, weight: spot.sources.length ? 1 : 1e-4 })),
      ...lanes.map((lane) => ({ at: lane, width: 0, weight: 1e-6 })),
    ]);
    const height = row.reduce((most, spot) => Math.max(most, sizeOf(spot).height), 0);
    for (const { of, x } of lanes) {
      if (of.lane.at(-1)?.[0] === x) of.lane.pop();
      else of.lane.push([x, top]);
      of.lane.push([x, top + height]);
    }
    for (const spot of row) {
      spot.y = top + height / 2;
      const end = spot.readers.reduce((last, reader) => Math.max(last, reader.row), 0);
      if (end > number + 1 && lanes.length < MOST_LANES) lanes.push({ of: spot, x: spot.x, end });
    }
    trunk = row.find((spot) => spot.sources.length)?.x ?? trunk;
    // Edges that fan out far need more height to be told apart.
    top += height + GAP.y * Math.min(Math.max(row.length, rows[number + 1]?.length ?? 0) / 4 + 0.75, 4);
  });
  return Math.max(top - GAP.y, 0);
}

/** Moves things apart until none overlap, each as little as its weight asks: those that touch move as one block. */
function spread(things: { at: { x: number }; width: number; weight: number }[]): void {
  things.sort((a, b) => a.at.x - b.at.x);
  const blocks: { count: number; left: number; width: number; weight: number }[] = [];
  for (const { at, width, weight } of things) {
    const block = { count: 1, left: at.x - (width + GAP.x) / 2, width: width + GAP.x, weight };
    for (let last = blocks.at(-1); last && last.left + last.width > block.left; last = blocks.at(-1)) {
      blocks.pop();
      block.left = (last.left * last.weight + (block.left - last.width) * block.weight) / (last.weight + block.weight);
      block.count += last.count;
      block.width += last.width;
      block.weight += last.weight;
    }
    blocks.push(block);
  }
  let next = 0;
  for (let { count, left } of blocks) {
    for (const { at, width } of things.slice(next, next + count)) {
      at.x = Math.round(left + (width + GAP.x) / 2);
      left += width + GAP.x;
    }
    next += count;
  }
}

function edge(source: Spot, reader: Spot, left: number): Edge {
  const [from, to] = [sizeOf(source), sizeOf(reader)];
  if (reader.row <= source.row) {
    const [start, end] = [source.x - from.width / 2 - left, reader.x - to.width / 2 - left];
    const outside = Math.min(start, end) - 3 * GAP.x;
    const path = `M${start},${source.y}C${outside},${source.y} ${outside},${reader.y} ${end},${reader.y}`;
    return { path, top: reader.y, bottom: source.y };
  }
  const [top, bottom] = [source.y + from.height / 2, reader.y - to.height / 2];
  const exit = bottom - GAP.y;
  const corners = reader.row > source.row + 1 ? source.lane.filter(([, y]) => y < exit) : [];
  const last = corners.at(-1);
  if (last) corners.push([last[0], exit]);
  const toward = (x: number, width: number, other: number) =>
    x + Math.max(-width / 3, Math.min(width / 3, (other - x) / 3));
  const start: Point = [toward(source.x, from.width, corners[0]?.[0] ?? reader.x), top];
  const end: Point = [toward(reader.x, to.width, last?.[0] ?? source.x), bottom];
  return { path: curve([start, ...corners, end].map(([x, y]) => [x - left, y])), top, bottom };
}

/** A smooth line that passes each point vertically. */
function curve(points: Point[]): string {
  return points
    .map(([x, y], position) => {
      const before = points[position - 1];
      if (!before) return `M${x},${y}`;
      const middle = (before[1] + y) / 2;
      return `C${before[0]},${middle} ${x},${middle} ${x},${y}`;
    })
    .join("");
}
