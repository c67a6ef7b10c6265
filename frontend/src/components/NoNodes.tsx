import { mdiArrowRightCircleOutline } from "@mdi/js";
import { active, result } from "../state/exports";
import { hasModel, settings } from "../state/runs";
import { Empty } from "./Empty";

const EXPORT = {
  before: "Not exported yet",
  advice: "Export to see the nodes that each scope becomes.",
  during: "Exporting…",
  refused: "Nothing was converted",
};
const COMPARISON = {
  before: "Not compared yet",
  advice: "Compare to see which of the file's nodes belong to each scope.",
  during: "Comparing…",
  refused: "Nothing was compared",
};

/** Stands in for the ONNX side until there is one. */
export function NoNodes() {
  const words = settings.value.compared === null ? EXPORT : COMPARISON;
  if (active.value) return <Empty title={words.during} />;
  if (result.value || !hasModel.value) return <Empty title={words.refused} />;
  return (
    <Empty icon={mdiArrowRightCircleOutline} title={words.before}>
      <p>{words.advice}</p>
    </Empty>
  );
}
