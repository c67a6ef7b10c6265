/** Where a compared file goes wrong, and why, as far as its values tell. */

import { type Index, scopeId } from "../../model/items";
import type { Cause, RunDetails } from "../../protocol";
import { startExport } from "../../state/exporting";
import { change } from "../../state/runs";
import { Message } from "../Message";
import { ItemLink } from "../marks";

export function Causes({ run, index }: { run: RunDetails; index: Index }) {
  const { comparison, verification } = index.mapping;
  if (!comparison || verification.status !== "failed") return null;
  const linkToSuspect = (name: string) => {
    const item = comparison.suspects.includes(name) && index.byId.get(scopeId(name));
    return item ? <ItemLink item={item} /> : null;
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and the keyboard must reach it
    <ul class="causes message prose" aria-label="Findings" tabIndex={0}>
      {comparison.causes.map((cause) => (
        <li key={cause.message}>
          <Message text={cause.message} /> <PickCheckpoint run={run} cause={cause} />
        </li>
      ))}
      <li>
        <Message text={verification.message ?? ""} linkTo={linkToSuspect} />
      </li>
    </ul>
  );
}

/** A file may also hold the moving averages of the checkpoint that is chosen already. */
function PickCheckpoint({ run, cause }: { run: RunDetails; cause: Cause }) {
  const held = cause.kind === "other_checkpoint" && run.checkpoints.find(({ label }) => label === cause.names[0]);
  if (!held || held.id === run.checkpoint) return null;
  const pick = () => {
    change({ checkpoint: held.id, untrained: false });
    startExport();
  };
  return (
    <button type="button" class="link" onClick={pick}>
      Compare with that checkpoint
    </button>
  );
}
