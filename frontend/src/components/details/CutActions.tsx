/** The two buttons that export again with other outputs. */

import { mdiContentCut, mdiPlaylistPlus } from "@mdi/js";
import { type Index, type Item, isConstant } from "../../model/items";
import { outputsOf } from "../../model/settings";
import { chosen } from "../../state/runs";
import { Icon } from "../Icon";

export function CutActions({ item, index }: { item: Item; index: Index }) {
  const run = chosen.value;
  const tensors =
    item.op?.dtype && !isConstant(item)
      ? [`${item.name}:0`]
      : (item.scope?.outputs ?? []).map((output) => output.tensor);
  if (!run?.hasModel.value || !tensors.length) return null;

  const target = item.kind === "scope" ? item.name : (tensors[0] as string);
  const result = run.result.value;
  const current = outputsOf(
    result?.review ? result.job.request : { outputs: run.settings.value.outputs, rename: {} },
    index.mapping,
  );
  const isOutput = tensors.every((tensor) => index.mapping.outputs.some((port) => port.tensor === tensor));
  const isOnlyOutput = isOutput && index.mapping.outputs.length === tensors.length;
  // An outline does not know the model's own outputs, which "Add as output" has to list.
  const known = Boolean(result?.review ?? run.preview.ports.value);
  return (
    <>
      <Action
        icon={mdiPlaylistPlus}
        label="Add as output"
        hint={isOutput ? "It is an output already" : "Export again, with this as one more output"}
        onClick={
          run.canExport.value && known && !isOutput ? () => run.export({ outputs: [...current, target] }) : undefined
        }
      />
      <Action
        icon={mdiContentCut}
        label="Cut here"
        hint={isOnlyOutput ? "The graph ends here already" : "Export again, with this as the only output"}
        onClick={run.canExport.value && !isOnlyOutput ? () => run.export({ outputs: [target] }) : undefined}
      />
    </>
  );
}

function Action({ icon, label, hint, onClick }: { icon: string; label: string; hint: string; onClick?: () => void }) {
  return (
    <button type="button" class="button small" title={hint} aria-disabled={!onClick} onClick={onClick}>
      <Icon path={icon} />
      {label}
    </button>
  );
}
