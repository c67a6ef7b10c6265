/** Where a compared file goes wrong, and why, as far as its values tell. */

import { type Index, scopeId } from "../../model/items";
import type { Cause, RunDetails } from "../../protocol";
import { startExport } from "../../state/exporting";
import { change } from "../../state/runs";
import { Message } from "../Message";
import { ItemLink } from "../marks";

const MOST_JOINED = 4;

export function Causes({ run, index }: { run: RunDetails; index: Index }) {
  const { comparison, verification } = index.mapping;
  if (!comparison || verification.status !== "failed") return null;
  const first = verification.first_difference && index.byId.get(scopeId(verification.first_difference));
  const joined = comparison.suspects
    .flatMap((path) => index.byId.get(scopeId(path)) ?? [])
    .filter((item) => item !== first);
  return (
    <ul class="causes message prose" aria-label="Findings">
      {first ? (
        <li>
          The first scope that differs is <ItemLink item={first} />.{joined.length > 0 && " The file joins it with "}
          {joined.slice(0, MOST_JOINED).map((item, position) => (
            <span key={item.id}>
              {position > 0 && ", "}
              <ItemLink item={item} />
            </span>
          ))}
          {joined.length > MOST_JOINED && ` and ${joined.length - MOST_JOINED} more`}
          {joined.length > 0 && ", where the fault may lie too."}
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
