import { mdiCheck, mdiContentCopy } from "@mdi/js";
import copy from "clipboard-copy";
import { useEffect, useState } from "preact/hooks";
import { IconButton } from "./Icon";

const CONFIRMATION_MS = 2000;

/** Copies text, and says for a moment that it did. */
export function useCopy(): [boolean, (text: string) => void] {
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    const timer = copied ? setTimeout(() => setCopied(false), CONFIRMATION_MS) : undefined;
    return () => clearTimeout(timer);
  }, [copied]);
  const confirm = (done: boolean) => () => setCopied(done);
  return [copied, (text) => copy(text).then(confirm(true), confirm(false))];
}

/** Code with a button that copies it. `what` completes that button's name. */
export function Code({ text, what }: { text: string; what: string }) {
  const [copied, copyText] = useCopy();
  return (
    <div class="code">
      <pre>{text}</pre>
      <IconButton
        path={copied ? mdiCheck : mdiContentCopy}
        label={copied ? "Copied" : `Copy ${what}`}
        onClick={() => copyText(text)}
      />
    </div>
  );
}
