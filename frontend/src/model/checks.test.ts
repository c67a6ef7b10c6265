import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import type { Check } from "../protocol";
import { checkSeries, level, type Point, TOLERANCE_LEVEL, thinned } from "./checks";
import { mappingOf } from "./examples";
import { describeLayout, onnxShape } from "./format";
import { buildIndex } from "./items";

const checkOf = (error: number | null): Check => ({
  status: error !== null && error <= 1e-4 ? "passed" : "failed",
  error,
  tolerance: 1e-4,
});
const checks = fc.constantFrom(0, 1e-12, 1e-7, 1e-5, 1e-3, 1e9, null).map(checkOf);

test("a bar passes the tolerance's line exactly when its check failed", () => {
  fc.assert(fc.property(checks, (check) => level(check) > TOLERANCE_LEVEL === (check.status === "failed")));
});

test("a thinned chart still begins to fail at the first failure", () => {
  fc.assert(
    fc.property(fc.array(checks, { maxLength: 60 }), fc.integer({ min: 1, max: 9 }), (series, most) => {
      const points = series.map((check) => ({ check }) as Point);
      const firstFailure = (among: Point[]) => among.find(({ check }) => check.status === "failed")?.check;
      assert.ok(thinned(points, most).length <= most);
      assert.equal(firstFailure(thinned(points, most)), firstFailure(points));
    }),
  );
});

test("a tensor that several scopes share is one point, at the innermost", () => {
  const scope = (path: string, op: string) => ({
    path,
    parameters: 0,
    outputs: [{ onnx: op, tensor: `${op}:0`, dtype: "float32", shape: [], check: checkOf(0) }],
  });
  const ops = ["a", "b"].map((name) => ({ name, type: "Sin", scope: `block/${name}`, nodes: [], inputs: [] }));
  const scopes = [scope("block", "b"), scope("block/a", "a"), scope("block/b", "b")];
  const series = checkSeries(buildIndex({ mapping: mappingOf({ ops, scopes }), findings: [] }));
  assert.deepEqual(
    series.map(({ item }) => item.name),
    ["block/a", "block/b"],
  );
});

test("the layout of the ONNX tensor undoes the permutation", () => {
  assert.deepEqual(onnxShape(["n", 5, 7, 3], [0, 2, 3, 1]), ["n", 3, 5, 7]);
  assert.match(describeLayout([0, 2, 3, 1]), /NCHW/);
  assert.match(describeLayout([0, 2, 1, 3]), /^Transposed/);
});
