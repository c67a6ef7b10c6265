/** Places a graph from top to bottom. */

import dagre from "@dagrejs/dagre";
import type { Graph, Vertex } from "./graph";

export interface Placed extends Vertex {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Layout {
  width: number;
  height: number;
  vertices: Placed[];
  /** SVG path data. */
  edges: string[];
}

interface Point {
  x: number;
  y: number;
}

const BOX = { width: 216, height: 44 };
const PILL = { width: 150, height: 24 };
const MOST_EDGES = 300;

export function layOut({ vertices, edges }: Graph): Layout {
  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 20, edgesep: 12, ranksep: 26 });
  // Dagre keys plain objects by these names, which a user's `__proto__` would upset.
  const keys = new Map(vertices.map((vertex, position) => [vertex.id, `v${position}`]));
  const key = (id: string) => keys.get(id) as string;
  for (const { id, role } of vertices) graph.setNode(key(id), { ...(role === "box" ? BOX : PILL) });
  for (const [from, to] of edges.slice(0, MOST_EDGES)) graph.setEdge(key(from), key(to), {});
  dagre.layout(graph);

  const centre = (id: string): Point & typeof BOX => graph.node(key(id));
  return {
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    vertices: vertices.map((vertex) => {
      const { x, y, width, height } = centre(vertex.id);
      return { ...vertex, x: x - width / 2, y: y - height / 2, width, height };
    }),
    // Dagre is slow on a dense graph, so edges past the limit go straight to their end instead of around the boxes.
    edges: edges.map(([from, to]) => {
      const [start, end] = [centre(from), centre(to)];
      const bends: Point[] = graph.edge(key(from), key(to))?.points.slice(1, -1) ?? [];
      const down = end.y >= start.y ? 1 : -1;
      const through = bends.length > 1 ? bends.slice(1, -1) : [];
      const edgeOf = (box: typeof start, toward: Point, sign: number) => ({
        x: box.x + Math.max(-box.width / 3, Math.min(box.width / 3, (toward.x - box.x) / 3)),
        y: box.y + (sign * box.height) / 2,
      });
      const [first, last] = [edgeOf(start, through[0] ?? end, down), edgeOf(end, through.at(-1) ?? start, -down)];
      return curve([first, ...(bends.length > 1 ? bends : []), last]);
    }),
  };
}

/** A smooth line that passes each point vertically. */
function curve(points: Point[]): string {
  return points
    .map(({ x, y }, position) => {
      const before = points[position - 1];
      if (!before) return `M${x},${y}`;
      const middle = (before.y + y) / 2;
      return `C${before.x},${middle} ${x},${middle} ${x},${y}`;
    })
    .join("");
}
