/** Random reviews for the tests: any nesting, odd names, and ops that share nodes across scopes. */

import fc from "fast-check";
import type { ModelMapping, NodeEntry, OpEntry, Review } from "../protocol";

fc.configureGlobal({ seed: 1, numRuns: 200 });

const word = fc.constantFrom("a", "ab", "a_1", "B", "__proto__", "x y", "層", "<b>");
const path = fc.array(word, { maxLength: 3 }).map((words) => words.join("/"));
const step = fc.record({ scope: path, fate: fc.constantFrom("converted", "fused", "removed"), reads: fc.nat() });

export const reviews: fc.Arbitrary<Review> = fc.array(step, { minLength: 1, maxLength: 30 }).map((steps) => {
  const ops: OpEntry[] = [];
  const nodes: NodeEntry[] = [];
  steps.forEach(({ scope, fate, reads }, position) => {
    const inScope = (name: string) => (scope ? `${scope}/${name}` : name);
    const inputs = [position ? `${ops[reads % position]?.name}:0` : "x:0"];
    const op: OpEntry = { name: inScope(`op${position}`), type: "Sin", scope, fate, nodes: [], inputs };
    if (fate === "converted") {
      const tensors = { inputs: nodes.at(-1)?.outputs ?? ["x"], outputs: [`t${position}`] };
      nodes.push({ name: inScope(`Cos_${position}`), type: "Cos", scope, ops: [], ...tensors });
    }
    const node = fate === "removed" ? undefined : nodes.at(-1);
    node?.ops.push(op.name);
    ops.push({ ...op, nodes: node ? [node.name] : [] });
  });
  return { mapping: mappingOf({ ops, nodes }), findings: [] };
});

export function mappingOf(parts: Partial<ModelMapping>): ModelMapping {
  return {
    format: 1,
    direction: "export",
    name: "net",
    source: { kind: "Keras 3 model", checkpoint: null, untrained: false },
    inputs: [{ name: "x", dtype: "float32", shape: ["batch", 3], tensor: "x:0", scope: "" }],
    outputs: [],
    scopes: [],
    ops: [],
    nodes: [],
    variables: [],
    verification: { status: "skipped" },
    ...parts,
  };
}
