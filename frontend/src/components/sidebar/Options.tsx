/** How the file is made and checked. What only some choices need shows once they are made. */

import { useState } from "preact/hooks";
import type { RunDetails } from "../../protocol";
import { change, runList, settings } from "../../state/runs";
import { Checkbox, Names, Select } from "./fields";
import { MaxError } from "./Precision";
import { Sample } from "./SideFiles";

export function ExportOptions({ run }: { run: RunDetails }) {
  const { optimize, verify, precision } = settings.value;
  return (
    <section>
      <Opset />
      <Checkbox
        label="Optimize"
        hint="Fuse across scopes. Without it, every scope keeps its output."
        checked={optimize}
        onChange={(optimize) => change({ optimize })}
      />
      <Checkbox
        label="Verify"
        hint="Compare every scope with TensorFlow."
        checked={verify}
        onChange={(verify) => change({ verify })}
      />
      <Profile />
      {!precision && <Sample run={run} />}
    </section>
  );
}

export function ComparisonOptions({ run }: { run: RunDetails }) {
  return (
    <section>
      <MaxError
        fallback="automatic"
        hint="By default, a float file may differ only by rounding. A float16 or int8 file may differ by more."
      />
      <Sample run={run} />
      <Profile />
    </section>
  );
}

function Opset() {
  const opset = settings.value.opset ?? runList.value?.default_opset;
  const opsets = [...new Set([...(runList.value?.opsets ?? []), opset])];
  return (
    <Select label="Opset" inline value={String(opset)} onChange={(value) => change({ opset: Number(value) })}>
      {opsets.map((version) => (
        <option key={version}>{version}</option>
      ))}
    </Select>
  );
}

function Profile() {
  return (
    <Checkbox
      label="Time each scope"
      hint="In ONNX Runtime, on the server's CPU."
      checked={settings.value.profile}
      onChange={(profile) => change({ profile })}
    />
  );
}

export function Metadata() {
  const entries = Object.entries(settings.value.metadata).map(([key, text]) => `${key}=${text}`);
  const [open, setOpen] = useState(false);
  const split = (entry: string) => [entry.slice(0, entry.indexOf("=")).trim(), entry.slice(entry.indexOf("=") + 1)];
  return (
    <details open={open || entries.length > 0} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>Metadata</summary>
      <Names
        label="Entries of the file"
        hint="Add key=value"
        names={entries}
        faultOf={(entry) => (entry.indexOf("=") > 0 ? null : "Not added. Write key=value, such as license=MIT.")}
        onChange={(entries) => change({ metadata: Object.fromEntries(entries.map(split)) })}
      />
    </details>
  );
}
