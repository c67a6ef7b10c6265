/** What to take from the run: which checkpoint, signature and kind of weights. */

import type { RunDetails } from "../../protocol";
import { advises } from "../../state/exports";
import { change, offerOf, settings } from "../../state/runs";
import { Checkbox, Select } from "./fields";
import { Compared } from "./SideFiles";
import { Signature } from "./Signature";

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
