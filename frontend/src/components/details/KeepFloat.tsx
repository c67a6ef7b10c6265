import { mdiDecimal } from "@mdi/js";
import type { Item } from "../../model/items";
import { startExport } from "../../state/exporting";
import { canExport } from "../../state/exports";
import { change, hasModel, settings } from "../../state/runs";
import { Action } from "./Action";

/** Exports again with the selection's scope left in float. */
export function KeepFloat({ item }: { item: Item }) {
  const { precision, keep_float } = settings.value;
  const path = item.kind === "scope" ? item.name : item.parent?.name;
  if (!hasModel.value || !precision || !path) return null;
  const isKept = keep_float.some((kept) => path === kept || path.startsWith(`${kept}/`));
  const keep = () => {
    change({ keep_float: [...keep_float, path] });
    startExport();
  };
  return (
    <Action
      icon={mdiDecimal}
      label="Keep in float"
      hint={isKept ? "It is kept already" : `Export again, and keep ${path} in float`}
      onClick={canExport.value && !isKept ? keep : undefined}
    />
  );
}
