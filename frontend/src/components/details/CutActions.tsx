/** The two buttons that export again with other outputs. */

import { mdiContentCut, mdiPlaylistPlus } from "@mdi/js";
import { type Index, type Item, isConstant } from "../../model/items";
import { startExport } from "../../state/exporting";
import { canExport } from "../../state/exports";
import { settledPorts } from "../../state/preview";
import { change, hasModel, runId, settings } from "../../state/runs";
import { Action } from "./Action";

export function CutActions({ item, index }: { item: Item; index: Index }) {
  const tensors = tensorsOf(item);
  // A scope may hold nothing but a placeholder, and then computes nothing to end at.
  const isInput = (tensor: string) => index.mapping.inputs.some((port) => port.tensor === tensor);
  if (!hasModel.value || tensors.every(isInput)) return null;

  const target = item.kind === "scope" ? item.name : (tensors[0] as string);
  const isOutput = tensors.every((tensor) => index.mapping.outputs.some((port) => port.tensor === tensor));
  const isOnlyOutput = isOutput && index.mapping.outputs.length === tensors.length;
  return (
    <>
      <Action
        icon={mdiPlaylistPlus}
        label="Add as output"
        hint={isOutput ? "It is an output already" : "Export again, with this as one more output"}
        onClick={canExport.value && !isOutput ? () => addOutput(target) : undefined}
      />
      <Action
        icon={mdiContentCut}
        label="Cut here"
        hint={isOnlyOutput ? "The graph ends here already" : "Export again, with this as the only output"}
        onClick={canExport.value && !isOnlyOutput ? () => exportWith([target]) : undefined}
      />
    </>
  );
}

/** The TensorFlow tensors that would become outputs. */
function tensorsOf(item: Item): string[] {
  if (item.op?.dtype && !isConstant(item)) return [`${item.name}:0`];
  return (item.scope?.outputs ?? []).map((output) => output.tensor);
}

function exportWith(outputs: string[]): void {
  change({ outputs });
  startExport();
}

/** The option replaces the model's own outputs, so it has to list them, and only the preview knows them. */
async function addOutput(name: string): Promise<void> {
  const id = runId.value ?? "";
  const typed = settings.value.outputs;
  const present = typed.length ? typed : (await settledPorts(id))?.outputs.map((port) => port.name);
  if (present) exportWith([...new Set([...present, name])]);
}
