import type { ComponentChildren } from "preact";

/** A quoted name, which stays as it is; code between backticks; or a flag. */
const PIECES = /((?<!\w)'.*?'(?!\w)|`[^`]+`|(?<!\S)--[a-z][\w-]*)/;

interface Props {
  text: string;
  /** What stands in place of a quoted name, if anything. */
  linkTo?: (name: string) => ComponentChildren;
}

/** One of the server's messages, with its code set as code. */
export function Message({ text, linkTo }: Props) {
  return (
    <>
      {text.split(PIECES).map((piece, position) => {
        if (position % 2 === 0) return piece;
        if (piece.startsWith("'")) return linkTo?.(piece.slice(1, -1)) ?? piece;
        return (
          <code key={position} class="inline">
            {piece.replaceAll("`", "")}
          </code>
        );
      })}
    </>
  );
}
