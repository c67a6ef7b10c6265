import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { reviews } from "./examples";
import { formatBytes, formatGain, formatTime } from "./format";
import { buildIndex } from "./items";
import { MEASURES, measuresOf, sortedBy } from "./measures";

test("a mapping has a measure only with values, and sorting by it keeps every row and fills no bar beyond its end", () => {
  fc.assert(
    fc.property(reviews, fc.array(fc.nat(99), { minLength: 1 }), (review, times) => {
      assert.deepEqual(measuresOf(buildIndex(review)), []);
      const nodes = review.mapping.nodes.map((node, position) => ({ ...node, time_us: times[position] }));
      const profile = { time_us: 1, runs: 1, inputs: {} };
      const index = buildIndex({ ...review, mapping: { ...review.mapping, nodes, profile } });
      const sorted = sortedBy(MEASURES.time, index.items.onnx);
      const values = sorted.map((item) => MEASURES.time.of(item) ?? -1);
      assert.equal(new Set(sorted).size, index.items.onnx.length);
      assert.ok(values.every((value, position) => value <= (values[position - 1] ?? measuresOf(index)[0]?.full ?? 0)));
    }),
  );
});

test("sizes, times and gains read as people say them", () => {
  assert.deepEqual([0, 7, 1234, 999_700, 2.5e12].map(formatBytes), ["0 B", "7 B", "1.23 kB", "1 MB", "2500 GB"]);
  assert.deepEqual([0.04, 12.34, 999.7, 1540, 2.5e6].map(formatTime), [
    "0.04 µs",
    "12.3 µs",
    "1 ms",
    "1.54 ms",
    "2.5 s",
  ]);
  const gains = [3.94, 1.02, 0.5].map((ratio) => formatGain(ratio, "faster", "slower"));
  assert.deepEqual(gains, ["3.9× faster than", "about the same as", "2.0× slower than"]);
});
