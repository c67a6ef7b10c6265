import type { ChosenRun } from "../../state/chosenRun";
import { chosen, runList } from "../../state/runs";
import { Actions, Downloads } from "./Actions";
import { Cuts } from "./Cuts";
import { Checkbox, Select } from "./fields";
import { Ports } from "./Ports";
import { RunPicker, Source } from "./RunPicker";

export function Sidebar() {
  const run = chosen.value;
  return (
    <aside class="sidebar" aria-label="Export settings">
      <section>
        <RunPicker />
        {run?.hasModel.value && <Source chosen={run} />}
        {run && <Actions key={run.run.value.id} chosen={run} />}
      </section>
      {run && <Downloads chosen={run} />}
      {run?.hasModel.value && <Ports chosen={run} />}
      {run?.hasModel.value && <Cuts chosen={run} />}
      {run?.hasModel.value && <Options chosen={run} />}
    </aside>
  );
}

function Options({ chosen }: { chosen: ChosenRun }) {
  const { opset, optimize, verify } = chosen.settings.value;
  const opsets = runList.value?.opsets ?? [opset];
  return (
    <section>
      <Select label="Opset" value={String(opset)} onChange={(value) => chosen.change({ opset: Number(value) })}>
        {opsets.map((version) => (
          <option key={version}>{version}</option>
        ))}
      </Select>
      <Checkbox
        label="Optimize"
        hint="Fuse across scopes. Without it, every scope keeps its output."
        checked={optimize}
        onChange={(optimize) => chosen.change({ optimize })}
      />
      <Checkbox
        label="Verify"
        hint="Compare every scope with TensorFlow."
        checked={verify}
        onChange={(verify) => chosen.change({ verify })}
      />
    </section>
  );
}
