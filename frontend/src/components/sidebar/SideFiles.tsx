/** The run's ONNX files and samples. A list shows where the run has such a file, or a message asks for one. */

import { usesSample } from "../../model/settings";
import type { FileEntry, RunDetails } from "../../protocol";
import { advises } from "../../state/exports";
import { change, settings } from "../../state/runs";
import { Message } from "../Message";
import { Select } from "./fields";

const ONLY_WEIGHTS = "Without a sample, only the weights become int8: the file is smaller, not faster.";
const HOW_TO_ADD = "Leave an `.npz` file in the run, as `Callback(sample=...)` does. Then reload.";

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
  const onlyWeights = precision === "int8" && compared === null && sample === null;
  const isMissed = !run.samples.length && (onlyWeights || advises("Sample"));
  const hints = [onlyWeights && ONLY_WEIGHTS, isMissed && HOW_TO_ADD].filter(Boolean);
  return (
    <>
      <FileSelect
        label="Sample"
        none="Generated inputs"
        files={run.samples}
        isAskedFor={advises("Sample")}
        picked={sample}
        onChange={(sample) => change({ sample })}
      />
      {hints.length > 0 && (
        <p class="hint prose">
          <Message text={hints.join(" ")} />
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
  /** Shows the list even if it is empty, since a message points to it. */
  isAskedFor?: boolean;
  picked: string | null;
  onChange: (id: string | null) => void;
}

function FileSelect({ label, none, prefix = "", files, isAskedFor, picked, onChange }: Props) {
  if (!files.length && picked === null && !isAskedFor) return null;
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
