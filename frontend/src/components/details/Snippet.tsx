import { useState } from "preact/hooks";
import type { Index, Item } from "../../model/items";
import { snippet } from "../../model/snippet";
import { entryOf } from "../../model/values";
import { result } from "../../state/exports";
import { Code } from "../Code";

/** The code that reads the selection's output from the downloaded file, where there is such a file and tensor. */
export function Snippet({ item, index }: { item: Item; index: Index }) {
  const [position, setPosition] = useState(0);
  const file = result.value?.downloads.find((download) => download.file === "model");
  const tensors = readable(item);
  const tensor = tensors[position] ?? tensors[0];
  if (!file || !tensor) return null;
  return (
    <figure class="snippet" aria-label="Snippet">
      <h3>
        Read it in ONNX Runtime
        {tensors.length > 1 && (
          <select
            aria-label="Tensor to read"
            value={position}
            onChange={(event) => setPosition(Number(event.currentTarget.value))}
          >
            {tensors.map(({ name }, at) => (
              <option key={at} value={at}>
                {name}
              </option>
            ))}
          </select>
        )}
      </h3>
      <Code key={tensor.name} text={snippet(index.mapping, file.name, tensor.name, tensor.perm)} what="snippet" />
    </figure>
  );
}

/** A tensor inside a subgraph cannot be made an output. */
function readable({ node, scope }: Item): { name: string; perm?: number[] }[] {
  if (node?.parent !== undefined) return [];
  if (node) return node.outputs.filter(Boolean).map((name) => ({ name, perm: entryOf(node.perms ?? {}, name) }));
  return (scope?.outputs ?? []).flatMap(({ onnx, perm }) => (onnx === null ? [] : [{ name: onnx, perm }]));
}
