/** The list of runs, and the state of the chosen one. */

import type { RunState } from "../../protocol";
import { switchRun } from "../../state/navigation";
import { listed, run, runList } from "../../state/runs";
import { stateOf } from "../status/verdict";
import { Select } from "./fields";

/** The list knows only a run's files. Whether it is ready shows once the worker has read its model. */
const GROUPS: Record<RunState, string> = {
  ready: "Model and weights",
  no_weights: "No weights",
  imported: "Imported from ONNX",
  not_tensorflow: "Not TensorFlow",
  no_graph: "No graph",
  unreadable: "Unreadable",
};
const STATES = { ...GROUPS, ready: "Ready", reading: "Reading…", blocked: "Needs attention" };

export function RunPicker() {
  const runs = runList.value?.runs ?? [];
  const state = run.value && stateOf(run.value);
  const groups = Object.entries(GROUPS).map(([key, title]) => ({
    title,
    runs: runs.filter((run) => run.state === key),
  }));
  return (
    <div class="run-picker">
      <Select label="Run" value={listed.value?.id ?? ""} shown={listed.value?.name} onChange={switchRun}>
        {!listed.value && runs.length > 0 && <Unchosen />}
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

function Unchosen() {
  return (
    <option value="" disabled>
      Choose one…
    </option>
  );
}
