import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import type { ScopeOutput } from "../protocol";
import { mappingOf, reviews } from "./examples";
import { filterTrees } from "./filter";
import { buildGraph, members } from "./graph";
import { buildIndex, type Item, opId, SIDES, scopeId } from "./items";
import { layOut } from "./layout";
import { ancestors, counterparts, describeType, leaves, scopesToReveal } from "./links";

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

test("an op that makes two outputs is found by the name of either", () => {
  const ops = [{ name: "top", type: "TopKV2", scope: "", nodes: [], inputs: ["x:0"] }];
  const port = { dtype: "float32", shape: [], scope: "" };
  const outputs = ["scores", "classes"].map((name, position) => ({ ...port, name, tensor: `top:${position}` }));
  const index = buildIndex({ mapping: mappingOf({ ops, outputs }), findings: [] });
  for (const { name } of outputs) assert.deepEqual(names(filterTrees(index, name, false)?.tf.hits ?? []), ["top"]);
});

/** The ONNX scope `layer`, with a node of each type. Its last node makes a scalar. */
function onnxScope(types: string[], outputs: ScopeOutput[] = []): Item {
  const nodes = types.map((type) => ({
    name: type,
    type,
    scope: "layer",
    ops: [],
    inputs: [],
    outputs: [],
    shape: [],
  }));
  const mapping = mappingOf({ nodes, scopes: [{ path: "layer", parameters: 0, outputs }] });
  return buildIndex({ mapping, findings: [] }).byId.get(scopeId("layer", "onnx")) as Item;
}

test("an ONNX scope has the shape of its output in the file, even if its last node makes something else", () => {
  const output = { onnx: "layer", tensor: "y:0", dtype: "float32", shape: ["batch", 5, 3], perm: [0, 2, 1] };
  assert.deepEqual(onnxScope(["Loop", "Less"], [output]).shape, ["batch", 3, 5]);
});

test("a quantized scope is described by the node that does its work", () => {
  assert.equal(describeType(onnxScope(["QuantizeLinear", "DequantizeLinear", "Conv"])), "Conv");
});
