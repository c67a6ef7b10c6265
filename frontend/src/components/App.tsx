import { mdiAlertCircleOutline, mdiFolderSearchOutline } from "@mdi/js";
import { offline } from "../api";
import { refresh } from "../state/exporting";
import { portsAreSettled } from "../state/preview";
import { index, view } from "../state/review";
import { hasModel, listed, look, run, runId, runList } from "../state/runs";
import { Details } from "./details/Details";
import { Empty } from "./Empty";
import { GraphView } from "./graph/GraphView";
import { Message } from "./Message";
import { NamesView } from "./NamesView";
import { Sidebar } from "./sidebar/Sidebar";
import { Notice, Status } from "./status/Status";
import { Toolbar } from "./Toolbar";
import { LinkedTrees } from "./trees/LinkedTrees";

export function App() {
  return (
    <div class="app">
      <Sidebar />
      <main>
        {offline.value && <Notice>TensorBoard does not answer. The tab goes on as soon as it does.</Notice>}
        <Content />
      </main>
    </div>
  );
}

function Content() {
  if (run.value) {
    return (
      <>
        <Status run={run.value} />
        <Review />
      </>
    );
  }
  const error = runList.error ?? look.error;
  if (error) {
    return (
      <Empty icon={mdiAlertCircleOutline} title="The run cannot be shown">
        <p role="alert">
          <Message text={error} />
        </p>
        <button type="button" class="link" onClick={refresh}>
          Try again
        </button>
      </Empty>
    );
  }
  if (runList.value && runId.value && !listed.value) {
    return (
      <Empty icon={mdiFolderSearchOutline} title="That run is not in the log folder">
        <p role="alert">It is no longer there, or TensorBoard has not read it yet. Choose another under “Run”.</p>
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
  if (!shown) return hasModel.value && !portsAreSettled.value ? <Empty title="Reading the model…" /> : null;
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
