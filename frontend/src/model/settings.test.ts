import assert from "node:assert/strict";
import { test } from "node:test";
import { mappingOf } from "./examples";
import { describes, outputsOf, type Settings, settingsOf, toRequest } from "./settings";

const ports = mappingOf({ outputs: [{ name: "__proto__", dtype: "float32", shape: [], tensor: "y:0", scope: "" }] });
const defaults = { checkpoint: "c", signature: null, untrained: false, opset: 18, optimize: true, verify: true };
const settings = (edits: Partial<Settings>): Settings => ({
  ...settingsOf({ run: "r", ...defaults, inputs: [], outputs: [], rename: {}, shapes: {} }),
  ...edits,
});

test("a request holds only real edits of ports that exist", () => {
  const rename = new Map([
    ["x", "x "],
    ["__proto__", " y "],
    ["cut_away", "z"],
  ]);
  const request = toRequest(settings({ rename, shapes: new Map([["x", "batch, 3"]]) }), ports);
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
