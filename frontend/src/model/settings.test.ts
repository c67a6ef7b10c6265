import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import type { RunDetails } from "../protocol";
import { mappingOf } from "./examples";
import { DEFAULTS, fromParams, type Settings, same, toParams, toRequest } from "./settings";

const ports = mappingOf({ outputs: [{ name: "__proto__", dtype: "float32", shape: [], tensor: "y:0", scope: "" }] });
const run = { id: "r", checkpoint: "c", signature: null, version: "1" } as RunDetails;
const request = (edits: Partial<Settings>, of = run) => toRequest({ ...DEFAULTS, ...edits }, of, ports, 18);

test("a request holds only real edits of ports that exist", () => {
  const { rename, shapes } = request({
    rename: { x: "x ", ["__proto__"]: " y ", cut_away: "z" },
    shapes: { x: "batch, 3" },
  });
  assert.equal(JSON.stringify([rename, shapes]), '[{"__proto__":"y"},{}]');
});

test("two requests are the same until a setting or the checkpoint's files change", () => {
  const made = request({ rename: { x: "a", ["__proto__"]: "b" } });
  assert.ok(same(made, request({ rename: { ["__proto__"]: "b", x: "a" }, opset: 18 })));
  for (const edit of [{ opset: 17 }, { averaged: false }, { outputs: ["a"] }, { shapes: { x: "1, 3" } }]) {
    assert.ok(!same(request({}), request(edit)));
  }
  assert.ok(!same(request({}), request({}, { ...run, version: "2" })));
});

test("any settings survive a link, and a mangled one keeps its default", () => {
  const text = fc.oneof(fc.string({ minLength: 1 }), fc.constantFrom("true", "null", "__proto__"));
  const parts = { signature: text, averaged: fc.boolean(), outputs: fc.array(text), rename: fc.dictionary(text, text) };
  fc.assert(
    fc.property(fc.record(parts), (edits) => {
      const settings = { ...DEFAULTS, ...JSON.parse(JSON.stringify(edits)) };
      assert.ok(same(fromParams(toParams(settings)), settings));
    }),
  );
  assert.deepEqual(fromParams({ outputs: "[1]", rename: "[", opset: "1.5", verify: "null", trust: "true" }), DEFAULTS);
});
