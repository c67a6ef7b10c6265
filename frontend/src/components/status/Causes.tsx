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
  const first = verification.first_difference && index.byId.get(scopeId(verification.first_difference));
  return (
    <ul class="causes message prose" aria-label="Findings">
      {first ? (
        <li>
          The first scope that differs is <ItemLink item={first} />.
        </li>
      ) : (
        !comparison.causes.length && (
          <li>
            <Message text={verification.message ?? ""} />
          </li>
        )
      )}
      {comparison.causes.map((cause) => (
        <li key={cause.message}>
          <Message text={cause.message} /> <PickCheckpoint run={run} cause={cause} />
        </li>
      ))}
    </ul>
  );
}

function PickCheckpoint({ run, cause }: { run: RunDetails; cause: Cause }) {
  const held = cause.kind === "other_checkpoint" && run.checkpoints.find(({ label }) => label === cause.names[0]);
  if (!held) return null;
  const pick = () => {
    change({ checkpoint: held.id });
    startExport();
  };
  return (
    <button type="button" class="link" onClick={pick}>
      Compare with that checkpoint
    </button>
  );
}
