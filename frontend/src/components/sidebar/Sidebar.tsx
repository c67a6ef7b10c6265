import { change, hasModel, run, runList, settings } from "../../state/runs";
import { Actions, Downloads } from "./Actions";
import { Cuts } from "./Cuts";
import { Checkbox, Select } from "./fields";
import { Ports } from "./Ports";
import { RunPicker, Source } from "./RunPicker";

export function Sidebar() {
  const shown = run.value;
  return (
    <aside class="sidebar" aria-label="Export settings">
      <section>
        <RunPicker />
        {shown && hasModel.value && <Source run={shown} />}
        {shown && <Actions run={shown} />}
      </section>
      {shown && <Downloads run={shown} />}
      {hasModel.value && <Ports />}
      {hasModel.value && <Cuts key={shown?.id} />}
      {hasModel.value && <Options />}
    </aside>
  );
}

function Options() {
  const { optimize, verify } = settings.value;
  const opset = settings.value.opset ?? runList.value?.default_opset;
  const opsets = [...new Set([...(runList.value?.opsets ?? []), opset])];
  return (
    <section>
      <Select label="Opset" value={String(opset)} onChange={(value) => change({ opset: Number(value) })}>
        {opsets.map((version) => (
          <option key={version}>{version}</option>
        ))}
      </Select>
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
    </section>
  );
}
