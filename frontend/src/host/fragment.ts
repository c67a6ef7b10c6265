/** Our part of TensorBoard's URL fragment, which reads `#onnx_names&p.onnx_names.run=…&other=…`. */

const PREFIX = "p.onnx_names.";

export type Link = Record<string, string | undefined>;

export function parseFragment(fragment: string): Link {
  const ours = [...new URLSearchParams(fragment.replace(/^#/, ""))].filter(([key]) => key.startsWith(PREFIX));
  return Object.fromEntries(ours.map(([key, value]) => [key.slice(PREFIX.length), value]));
}

/** Replaces our keys, and leaves the others exactly as they are. */
export function withLink(fragment: string, link: Link): string {
  const others = fragment.replace(/^#/, "").split("&");
  const ours = Object.entries(link).flatMap(([key, value]) =>
    value ? [`${PREFIX}${key}=${encodeURIComponent(value)}`] : [],
  );
  return `#${[...others.filter((part) => !part.startsWith(PREFIX)), ...ours].join("&")}`;
}
