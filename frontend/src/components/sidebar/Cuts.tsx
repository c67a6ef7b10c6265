/** Where the exported graph starts and ends, for a part of a model, or a graph without inputs of its own. */

import { useState } from "preact/hooks";
import { advises } from "../../state/exports";
import { change, settings } from "../../state/runs";
import { Names } from "./fields";

export function Cuts() {
  const { inputs, outputs } = settings.value;
  const needed = inputs.length + outputs.length > 0 || advises("Start at") || advises("End at");
  // Once open, it stays so: it would otherwise close under the hands of a user who removes a mistyped name.
  const [open, setOpen] = useState(false);
  const hint = "Add a scope or tensor";
  return (
    <details open={open || needed} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>Cut the graph</summary>
      <Names label="Start at" hint={hint} names={inputs} onChange={(inputs) => change({ inputs })} />
      <Names label="End at" hint={hint} names={outputs} onChange={(outputs) => change({ outputs })} />
    </details>
  );
}
