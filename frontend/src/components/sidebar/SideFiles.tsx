/** The run's ONNX files and samples. A list shows only where the run has such a file. */

import { usesSample } from "../../model/settings";
import type { FileEntry, RunDetails } from "../../protocol";
import { change, settings } from "../../state/runs";
import { Message } from "../Message";
import { Select } from "./fields";

export function Compared({ run }: { run: RunDetails }) {
  return (
    <FileSelect
      label="ONNX file"
      none="A new export"
      prefix="Compare "
      files={run.onnx_files}
      picked={settings.value.compared}
      // An export's budget is no limit for another tool's file.
      onChange={(compared) => change({ compared, max_error: "" })}
    />
  );
}

export function Sample({ run }: { run: RunDetails }) {
  const { sample, precision, compared } = settings.value;
  if (!usesSample(settings.value)) return null;
  const advice = run.samples.length ? "" : " Leave an `.npz` file in the run, as `Callback(sample=...)` does.";
  return (
    <>
      <FileSelect
        label="Sample"
        none="Generated inputs"
        files={run.samples}
        picked={sample}
        onChange={(sample) => change({ sample })}
      />
      {precision === "int8" && !compared && sample === null && (
        <p class="hint prose">
          <Message text={`Without a sample, only the weights become int8: the file is smaller, not faster.${advice}`} />
        </p>
      )}
    </>
  );
}

interface Props {
  label: string;
  /** What picking no file means. */
  none: string;
  prefix?: string;
  files: FileEntry[];
  picked: string | null;
  onChange: (id: string | null) => void;
}

function FileSelect({ label, none, prefix = "", files, picked, onChange }: Props) {
  if (!files.length && picked === null) return null;
  const chosen = files.find(({ id }) => id === picked);
  return (
    <Select label={label} value={picked ?? ""} shown={chosen?.label} onChange={(id) => onChange(id || null)}>
      <option value="">{none}</option>
      {picked !== null && !chosen && <option value={picked}>A file that is gone</option>}
      {files.map(({ id, label }) => (
        <option key={id} value={id}>
          {prefix + label}
        </option>
      ))}
    </Select>
  );
}
