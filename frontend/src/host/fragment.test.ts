import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { parseFragment, withLink } from "./fragment";

test("any text survives a link, and TensorBoard's own keys stay", () => {
  const text = fc
    .string({ unit: fc.oneof(fc.constantFrom(..."&=#%+ "), fc.string({ unit: "grapheme" })) })
    .filter(Boolean);
  const survives = fc.property(text, text, (run, select) => {
    const fragment = withLink("#onnx_names&p.onnx_names.view=graph&other=a%20b", { run, select, view: "" });
    assert.ok(fragment.startsWith("#onnx_names&other=a%20b&"));
    assert.deepEqual(parseFragment(new URL(fragment, "http://localhost").hash), { run, select });
  });
  fc.assert(survives, { seed: 1 });
});
