import { mdiArrowRightCircleOutline } from "@mdi/js";
import { chosen } from "../state/runs";
import { Empty } from "./Empty";

/** Stands in for the ONNX side until there is one. */
export function NoNodes() {
  const run = chosen.value;
  if (run?.active.value) return <Empty title="Exporting…" />;
  if (run?.result.value || !run?.hasModel.value) return <Empty title="Nothing was converted" />;
  return (
    <Empty icon={mdiArrowRightCircleOutline} title="Not exported yet">
      <p>Export to see the nodes that each scope becomes.</p>
    </Empty>
  );
}
