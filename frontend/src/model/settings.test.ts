import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import type { RunDetails } from "../protocol";
import { mappingOf } from "./examples";
import { fromParams, toParams } from "./params";
import { DEFAULTS, type Settings, toRequest } from "./settings";
import { same } from "./values";

const ports = mappingOf({ outputs: [{ name: "__proto__", dtype: "float32", shape: [], tensor: "y:0", scope: "" }] });
const run = { id: "r", checkpoint: "c", signature: null, version: "1", side_version: "" } as RunDetails;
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

test("a setting whose control is not on the screen is no part of the request", () => {
  assert.ok(same(request({}), request({ max_error: "1%", keep_float: ["a"], channels_first: ["cut_away"] })));
  assert.ok(same(request({ verify: false }), request({ verify: false, sample: "s" })));
  assert.ok(same(request({ untrained: true }), request({ untrained: true, averaged: true })));
  const exportOnly = { precision: "int8", opset: 13, dtypes: { x: "uint8" }, metadata: { a: "b" } } as const;
  assert.ok(same(request({ compared: "f" }), request({ compared: "f", ...exportOnly })));
  for (const edit of [{ max_error: "1%" }, { keep_float: ["a"] }, { sample: "s" }, { channels_first: ["x"] }]) {
    assert.ok(!same(request({ precision: "int8" }), request({ precision: "int8", ...edit })));
  }
  assert.ok(!same(request({}), request({}, { ...run, side_version: "2" })));
});

test("any settings survive a link, and a mangled one keeps its default", () => {
  const text = fc.oneof(fc.string({ minLength: 1 }), fc.constantFrom("true", "null", "__proto__"));
  const parts = {
    signature: text,
    averaged: fc.boolean(),
    outputs: fc.array(text),
    rename: fc.dictionary(text, text),
    metadata: fc.dictionary(text, text),
    max_error: text,
    precision: fc.constantFrom(null, "float16", "int8"),
  };
  fc.assert(
    fc.property(fc.record(parts), (edits) => {
      const settings = { ...DEFAULTS, ...JSON.parse(JSON.stringify(edits)) };
      assert.ok(same(fromParams(toParams(settings)), settings));
    }),
  );
  assert.deepEqual(
    fromParams({ outputs: "[1]", rename: "[", opset: "1.5", verify: "null", precision: "int4", trust: "true" }),
    DEFAULTS,
  );
});
