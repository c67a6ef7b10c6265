import { mdiAlertCircleOutline, mdiFolderSearchOutline } from "@mdi/js";
import { index, view } from "../state/review";
import { chosen, runList, runsError } from "../state/runs";
import { Details } from "./details/Details";
import { Empty } from "./Empty";
import { GraphView } from "./graph/GraphView";
import { NamesView } from "./NamesView";
import { Sidebar } from "./sidebar/Sidebar";
import { Status } from "./status/Status";
import { Toolbar } from "./Toolbar";
import { LinkedTrees } from "./trees/LinkedTrees";

export function App() {
  return (
    <div class="app">
      <Sidebar />
      <main>
        <Content />
      </main>
    </div>
  );
}

function Content() {
  if (chosen.value) {
    return (
      <>
        <Status chosen={chosen.value} />
        <Review />
      </>
    );
  }
  if (runsError.value) {
    return (
      <Empty icon={mdiAlertCircleOutline} title="The run cannot be shown">
        <p role="alert">{runsError.value}</p>
      </Empty>
    );
  }
  if (runList.value?.runs.length !== 0) return <Empty title="Loading…" />;
  return (
    <Empty icon={mdiFolderSearchOutline} title="No runs were found">
      <p>
        Train with <code class="inline">keras.callbacks.TensorBoard</code> and save a checkpoint into the run's folder,
        or call <code class="inline">tb_onnx_names.log_model(model, "logs/run")</code>.
      </p>
    </Empty>
  );
}

function Review() {
  const shown = index.value;
  if (!shown) return chosen.value?.preview.loading.value ? <Empty title="Reading the model…" /> : null;
  return (
    <>
      <Toolbar index={shown} />
      <div class="view" id="view" role="tabpanel" aria-labelledby={`tab-${view.value}`}>
        {view.value === "trees" && <LinkedTrees index={shown} />}
        {view.value === "graph" && <GraphView index={shown} />}
        {view.value === "names" && <NamesView index={shown} />}
      </div>
      {view.value !== "names" && <Details index={shown} />}
    </>
  );
}
