import { hasModel, run, settings } from "../../state/runs";
import { Actions } from "./Actions";
import { Cuts } from "./Cuts";
import { Downloads } from "./Downloads";
import { ComparisonOptions, ExportOptions, Metadata } from "./Options";
import { ComparedPorts, Ports } from "./Ports";
import { Precision } from "./Precision";
import { RunPicker } from "./RunPicker";
import { Source } from "./Source";

export function Sidebar() {
  const shown = run.value;
  const compares = settings.value.compared !== null;
  return (
    <aside class="sidebar" aria-label="Export settings">
      <section>
        <RunPicker />
        {shown && hasModel.value && <Source run={shown} />}
        {shown && <Actions run={shown} />}
      </section>
      {shown && <Downloads run={shown} />}
      {shown && hasModel.value && (
        <>
          {!compares && <Precision run={shown} />}
          {compares ? <ComparedPorts /> : <Ports />}
          <section class="collapsible" key={shown.id}>
            <Cuts />
            {!compares && <Metadata />}
          </section>
          {compares ? <ComparisonOptions run={shown} /> : <ExportOptions run={shown} />}
        </>
      )}
    </aside>
  );
}
