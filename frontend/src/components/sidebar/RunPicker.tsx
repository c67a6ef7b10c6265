/** Which run, and which of its checkpoints and signatures. */

import type { RunState } from "../../protocol";
import type { ChosenRun } from "../../state/chosenRun";
import { switchRun } from "../../state/navigation";
import { chosen, runId, runList } from "../../state/runs";
import { Checkbox, Select } from "./fields";

const STATES: Record<RunState, string> = {
  ready: "Ready",
  no_weights: "No weights",
  imported: "Imported from ONNX",
  not_tensorflow: "Not TensorFlow",
  no_graph: "No graph",
  unreadable: "Unreadable",
};

export function RunPicker() {
  const runs = runList.value?.runs ?? [];
  const state = chosen.value?.run.value.state ?? runs.find((run) => run.id === runId.value)?.state;
  const groups = Object.entries(STATES).map(([key, title]) => ({
    title,
    runs: runs.filter((run) => run.state === key),
  }));
  return (
    <div class="run-picker">
      <Select label="Run" value={runId.value ?? ""} onChange={switchRun}>
        {groups
          .filter((group) => group.runs.length)
          .map(({ title, runs }) => (
            <optgroup key={title} label={title}>
              {runs.map(({ id, name }) => (
                <option key={id} value={id}>
                  {name}
                </option>
              ))}
            </optgroup>
          ))}
      </Select>
      {state && <span class={`run-state ${state}`}>{STATES[state]}</span>}
    </div>
  );
}

export function Source({ chosen }: { chosen: ChosenRun }) {
  const run = chosen.run.value;
  const { checkpoint, signature, untrained } = chosen.settings.value;
  const problem = run.checkpoints.find(({ id }) => id === checkpoint)?.problem;
  // Cuts and edits name the parts of one graph, which another does not have.
  const chooseSignature = (signature: string) =>
    chosen.change({ signature, inputs: [], outputs: [], rename: new Map(), shapes: new Map() });
  return (
    <>
      {run.checkpoints.length > 0 && !untrained && (
        <Select
          label="Checkpoint"
          warning={problem ?? run.checkpoint_note}
          value={checkpoint ?? ""}
          onChange={(checkpoint) => chosen.change({ checkpoint })}
        >
          {checkpoint === null && <Unchosen />}
          {run.checkpoints.map(({ id, label }) => (
            <option key={id} value={id}>
              {label}
            </option>
          ))}
        </Select>
      )}
      {run.signatures.length > 1 && (
        <Select label="Signature" value={signature ?? ""} onChange={chooseSignature}>
          {signature === null && <Unchosen />}
          {run.signatures.map((name) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
        </Select>
      )}
      {(run.state === "no_weights" || untrained || chosen.refusal.value.includes("--untrained")) && (
        <Checkbox
          label="Use untrained weights"
          hint="Good for reviewing names, not for predictions."
          checked={untrained}
          onChange={(untrained) => chosen.change({ untrained })}
        />
      )}
    </>
  );
}

function Unchosen() {
  return (
    <option value="" disabled>
      Choose one…
    </option>
  );
}
