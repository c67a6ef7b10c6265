import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { reviews } from "./examples";
import { filterTrees } from "./filter";
import { buildGraph, members } from "./graph";
import { buildIndex, type Item, opId, SIDES } from "./items";
import { layOut } from "./layout";
import { ancestors, counterparts, leaves, scopesToReveal } from "./links";

const names = (items: { name: string }[]) => items.map(({ name }) => name).sort();
const indexes = reviews.map(buildIndex);

test("every op and node is in its tree once, under its scope", () => {
  fc.assert(
    fc.property(indexes, ({ roots, mapping }) => {
      assert.deepEqual(names(leaves(roots.tf)), names(mapping.ops));
      assert.deepEqual(names(leaves(roots.onnx)), names(mapping.nodes));
      for (const leaf of SIDES.flatMap((side) => leaves(roots[side]))) {
        assert.equal(leaf.parent?.name, (leaf.op ?? leaf.node)?.scope);
        const way = [...ancestors(leaf).reverse(), leaf];
        assert.equal(way.map(({ label }) => label).join("/"), leaf.name);
      }
    }),
  );
});

test("an op's counterparts are its nodes, and selecting it opens the way to each", () => {
  fc.assert(
    fc.property(indexes, (index) => {
      for (const op of index.mapping.ops) {
        const item = index.byId.get(opId(op.name)) as Item;
        assert.deepEqual(names(counterparts(item)), op.nodes);
        for (const node of counterparts(item)) {
          assert.ok(counterparts(node).includes(item));
          assert.deepEqual(scopesToReveal(item, index), ancestors(node));
        }
      }
    }),
  );
});

test("a search keeps exactly the matches and the scopes around them", () => {
  fc.assert(
    fc.property(indexes, fc.constantFrom("ab", "b/A", "層", "<b>", "op1"), (index, query) => {
      const found = index.items.tf.filter(({ name }) => name.toLowerCase().includes(query.toLowerCase()));
      const { keeps } = filterTrees(index, query, false)?.tf ?? assert.fail();
      assert.deepEqual(
        names(index.items.tf.filter(keeps)),
        names([...new Set([...found, ...found.flatMap(ancestors)])]),
      );
    }),
  );
});

test("a type that only ONNX has finds the ops behind its nodes", () => {
  fc.assert(
    fc.property(indexes, (index) => {
      const { hits } = filterTrees(index, "cos", false)?.tf ?? assert.fail();
      assert.deepEqual(names(hits), names(index.mapping.ops.filter((op) => op.nodes.length)));
    }),
  );
});

test("the graph of any scope is laid out with no box on another, and with every edge", () => {
  fc.assert(
    fc.property(indexes, fc.constantFrom("", "a", "__proto__"), fc.constantFrom(...SIDES), (index, path, side) => {
      const graph = buildGraph(index, side, members(index, side, path, false));
      const { vertices, edges } = layOut(graph);
      assert.equal(edges.filter((edge) => !edge.path.includes("NaN")).length, graph.edges.length);
      vertices.forEach((a, position) => {
        for (const b of vertices.slice(0, position)) {
          assert.ok(a.x >= b.x + b.width || b.x >= a.x + a.width || a.y >= b.y + b.height || b.y >= a.y + a.height);
        }
      });
    }),
  );
});
