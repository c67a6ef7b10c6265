/** The export's button, and its command for a shell. */

import { mdiCheck, mdiConsole } from "@mdi/js";
import { useState } from "preact/hooks";
import { api } from "../../api";
import { same } from "../../model/values";
import type { ExportRequest, RunDetails } from "../../protocol";
import { startExport } from "../../state/exporting";
import { canExport, result, wanted } from "../../state/exports";
import { hasModel, look, settings } from "../../state/runs";
import { useCopy } from "../Code";
import { Icon } from "../Icon";

export function Actions({ run }: { run: RunDetails }) {
  if (run.state === "imported") return null;
  return (
    <div class="actions">
      {/* A button that is `disabled` would drop the keyboard's focus as the export starts. */}
      <button
        type="button"
        class={result.value?.state === "done" ? "button" : "button primary"}
        aria-disabled={!canExport.value}
        onClick={startExport}
      >
        {settings.value.compared === null ? "Export to ONNX" : "Compare with the run"}
      </button>
      {hasModel.value && <CopyCommand />}
    </div>
  );
}

function CopyCommand() {
  const [answer, setAnswer] = useState<{ request: ExportRequest; command?: string; error?: string }>();
  const [copied, copyText] = useCopy();
  const ask = async (mayLookAgain = true) => {
    const request = wanted.value;
    if (!request) return;
    try {
      const { command } = await api.command(request);
      setAnswer({ request, command });
      copyText(command);
    } catch (error) {
      setAnswer({ request, error: (error as Error).message });
      // Training may have replaced the checkpoint that the page last saw.
      if (mayLookAgain && (await look.again())) await ask(false);
    }
  };
  const { command, error } = (same(answer?.request, wanted.value) && answer) || {};
  return (
    <>
      <button type="button" class="button plain" aria-disabled={!wanted.value} onClick={() => ask()}>
        <Icon path={copied ? mdiCheck : mdiConsole} />
        Copy as command
      </button>
      {command && (
        <input
          type="text"
          class="command"
          aria-label="Command"
          readOnly
          value={command}
          onFocus={(event) => event.currentTarget.select()}
        />
      )}
      {error && (
        <p class="hint error prose" role="alert">
          {error}
        </p>
      )}
    </>
  );
}
