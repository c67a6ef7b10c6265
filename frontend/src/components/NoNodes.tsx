import { mdiArrowRightCircleOutline } from "@mdi/js";
import { active, result } from "../state/exports";
import { hasModel } from "../state/runs";
import { Empty } from "./Empty";

/** Stands in for the ONNX side until there is one. */
export function NoNodes() {
  if (active.value) return <Empty title="Exporting…" />;
  if (result.value || !hasModel.value) return <Empty title="Nothing was converted" />;
  return (
    <Empty icon={mdiArrowRightCircleOutline} title="Not exported yet">
      <p>Export to see the nodes that each scope becomes.</p>
    </Empty>
  );
}
