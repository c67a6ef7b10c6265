/** A quoted name, which stays as it is; code between backticks; or a flag. */
const PIECES = /((?<!\w)'.*?'(?!\w)|`[^`]+`|(?<!\S)--[a-z][\w-]*)/;

/** One of the server's messages, with its code set as code. */
export function Message({ text }: { text: string }) {
  return (
    <>
      {text.split(PIECES).map((piece, position) => {
        if (position % 2 === 0 || piece.startsWith("'")) return piece;
        return (
          <code key={position} class="inline">
            {piece.replaceAll("`", "")}
          </code>
        );
      })}
    </>
  );
}
