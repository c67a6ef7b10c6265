/** Which run, and which of its checkpoints, signatures and kinds of weights. */

import { NO_EDITS } from "../../model/settings";
import type { RunDetails, RunState } from "../../protocol";
import { advises } from "../../state/exports";
import { switchRun } from "../../state/navigation";
import { ports, preview } from "../../state/preview";
import { change, listed, offered, run, runList, settings } from "../../state/runs";
import { stateOf } from "../status/verdict";
import { Checkbox, Select } from "./fields";
import { Compared } from "./SideFiles";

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

export function Source({ run }: { run: RunDetails }) {
  const { untrained, extensions } = settings.value;
  return (
    <>
      {!untrained && <Checkpoint run={run} />}
      <Signature run={run} />
      {!untrained && <Averaged run={run} />}
      {(run.state === "no_weights" || untrained || advises("Use untrained weights")) && (
        <Checkbox
          label="Use untrained weights"
          hint="Good for reviewing names, not for predictions."
          checked={untrained}
          onChange={(untrained) => change({ untrained })}
        />
      )}
      {(extensions || advises("Allow text extensions")) && (
        <Checkbox
          label="Allow text extensions"
          hint="The file then needs onnxruntime-extensions wherever it runs."
          checked={extensions}
          onChange={(extensions) => change({ extensions })}
        />
      )}
      <Compared run={run} />
    </>
  );
}

/** The first option follows training. Picking the same checkpoint by its name stays with it. */
function Checkpoint({ run }: { run: RunDetails }) {
  const picked = settings.value.checkpoint;
  if (!run.checkpoints.length && picked === null) return null;
  const find = (id: string | null) => run.checkpoints.find((each) => each.id === id);
  const [newest, chosen] = [find(run.newest), find(picked ?? run.newest)];
  const options = [
    { id: "", label: newest ? `${newest.label} (${run.doubt ? "likeliest" : "newest"})` : "Choose one…" },
    ...(picked !== null && !chosen ? [{ id: picked, label: "A checkpoint that is gone" }] : []),
    ...run.checkpoints,
  ];
  return (
    <Select
      label="Checkpoint"
      warning={chosen?.problem ?? run.note ?? run.doubt}
      value={picked ?? ""}
      shown={options.find(({ id }) => id === (picked ?? ""))?.label}
      onChange={(id) => change({ checkpoint: id || null, averaged: null })}
    >
      {options.map(({ id, label }) => (
        <option key={id} value={id}>
          {label}
        </option>
      ))}
    </Select>
  );
}

const offerOf = (option: string, run: RunDetails) =>
  offered.value?.request.run === run.id && offered.value.choice?.option === option ? offered.value : null;

function Signature({ run }: { run: RunDetails }) {
  const source = ports.value?.source;
  const offer = offerOf("signature", run);
  const candidates = offer?.choice?.candidates.map(String);
  const isOffered = candidates?.includes(run.signature ?? "");
  // The list stays while the next preview is on its way, or is refused, as for a method whose inputs are not declared.
  const last = preview.latest.value;
  const earlier = last?.question.run === run.id ? last.value.review.mapping.source.signatures : undefined;
  const stays = !source && earlier?.includes(run.signature ?? "");
  // A graph that holds several functions gives way to them.
  const inner = source?.signatures ?? (isOffered ? candidates : null) ?? (stays ? earlier : null) ?? [];
  const isOpened = (name: string) =>
    inner.length > 0 && (run.signatures.length === 1 || inner.some((each) => each.startsWith(`${name}:`)));
  const chosen = inner.find((name) => name === source?.signature) ?? run.signature;
  const names = [
    ...new Set([...inner, ...run.signatures.filter((name) => !isOpened(name)), ...(chosen ? [chosen] : [])]),
  ];
  const isUnknown = chosen !== null && !inner.includes(chosen) && !run.signatures.includes(chosen);
  if (names.length < 2 && !isUnknown) return null;
  return (
    <Select
      label="Signature"
      warning={isOffered ? offer?.error : null}
      value={chosen ?? ""}
      shown={chosen ?? undefined}
      onChange={(name) => change({ signature: name || null, ...NO_EDITS })}
    >
      {(isUnknown || chosen === null) && <option value="">Default</option>}
      {names.map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </Select>
  );
}

function Averaged({ run }: { run: RunDetails }) {
  const { averaged } = settings.value;
  if (averaged === null) return null;
  return (
    <Select
      label="Weights"
      warning={offerOf("averaged", run)?.error}
      value={String(averaged)}
      onChange={(value) => change({ averaged: value === "true" })}
    >
      <option value="true">Moving averages</option>
      <option value="false">Raw weights</option>
    </Select>
  );
}

function Unchosen() {
  return (
    <option value="" disabled>
      Choose one…
    </option>
  );
}
