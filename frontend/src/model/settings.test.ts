import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { formatDims, parseDims } from "./dims";
import { mappingOf } from "./examples";
import { describes, outputsOf, type Settings, settingsOf, toRequest } from "./settings";

const ports = mappingOf({ outputs: [{ name: "__proto__", dtype: "float32", shape: [], tensor: "y:0", scope: "" }] });
const defaults = { checkpoint: "c", signature: null, untrained: false, opset: 18, optimize: true, verify: true };
const settings = (edits: Partial<Settings>): Settings => ({
  ...settingsOf({ run: "r", ...defaults, inputs: [], outputs: [], rename: {}, shapes: {} }),
  ...edits,
});

test("any shape reads back as it was shown", () => {
  const dim = fc.oneof(fc.integer({ min: 1 }), fc.constantFrom(null, "batch", "_n2", "高さ"));
  fc.assert(fc.property(fc.array(dim), (dims) => assert.deepEqual(parseDims(formatDims(dims), dims).dims, dims)));
});

test("a shape may be pasted as Python, Keras or the tab print it", () => {
  for (const text of ["(None, 3)", "[-1,3]", " ? × 3 ", "?, 3,", "? 3", "？，３"]) {
    assert.deepEqual(parseDims(text, null).dims, [null, 3], text);
  }
});

test("a shape that is none, or of another rank, says so", () => {
  for (const text of ["0, 3", "1.5, 3", "-2, 3", "1,,3", "2x3", "99999999999999999999, 3"]) {
    assert.match(parseDims(text, null).error ?? "", /is no dimension/, text);
  }
  assert.match(parseDims("3", ["batch", 3]).error ?? "", /Give 2 .* batch, 3/);
});

test("a request holds only real edits of ports that exist", () => {
  const rename = new Map([
    ["x", "x "],
    ["__proto__", " y "],
    ["cut_away", "z"],
  ]);
  const request = toRequest(settings({ rename, shapes: new Map([["x", "batch,3"]]) }), ports);
  assert.equal(JSON.stringify([request.rename, request.shapes]), '[{"__proto__":"y"},{}]');
});

test("settings describe the export that they made, until one changes", () => {
  const typed = settings({ rename: new Map([["x", "image"]]), shapes: new Map([["x", "(1, 3)"]]) });
  const made = toRequest(typed, ports);
  assert.ok(describes(typed, ports, made) && describes(settingsOf(made), null, made));
  for (const edit of [{ opset: 17 }, { checkpoint: "d" }, { outputs: ["a"] }, { shapes: new Map([["x", "!"]]) }]) {
    assert.ok(!describes({ ...typed, ...edit }, ports, made));
  }
});

test("outputs are listed under their names before renaming", () => {
  assert.deepEqual(outputsOf({ outputs: [], rename: { logits: "__proto__" } }, ports), ["logits"]);
});
