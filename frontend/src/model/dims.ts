/** Shapes as a user types them: `batch, 224, 224, 3`. */

import type { Dim, Shape } from "../protocol";

export function formatDims(shape: Shape): string {
  return (shape ?? []).map((dim) => dim ?? "?").join(", ");
}

export type ParsedDims = { dims: Dim[]; error?: undefined } | { dims?: undefined; error: string };

/** Reads what the user typed for an input whose own shape is `own`. */
export function parseDims(text: string, own: Shape): ParsedDims {
  const bare = text.normalize("NFKC").replace(/^[\s([]+|[\s)\],]+$/g, "");
  const dims: Dim[] = [];
  for (const word of bare ? bare.split(/\s*[,×]\s*|\s+/) : []) {
    if (["?", "-1", "None"].includes(word)) dims.push(null);
    else if (/^\d+$/.test(word) && Number(word) > 0 && Number.isSafeInteger(Number(word))) dims.push(Number(word));
    else if (/^[\p{XID_Start}_]\p{XID_Continue}*$/u.test(word)) dims.push(word);
    else return { error: `“${word}” is no dimension. Give a size, a name, or ?.` };
  }
  if (own && dims.length !== own.length) return { error: `Give ${own.length} of them, such as ${formatDims(own)}.` };
  return { dims };
}
