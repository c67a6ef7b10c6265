/** The export's button, its command for a shell, and its files. */

import { mdiCheck, mdiConsole, mdiDownload } from "@mdi/js";
import { useState } from "preact/hooks";
import { api, offline } from "../../api";
import { formatBytes } from "../../model/format";
import { same } from "../../model/settings";
import type { Download, ExportRequest, JobStatus, RunDetails } from "../../protocol";
import { download, startExport } from "../../state/exporting";
import { active, canExport, result, wanted } from "../../state/exports";
import { hasModel, look, settings } from "../../state/runs";
import { useCopy } from "../Code";
import { Icon } from "../Icon";
import { Name } from "../marks";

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

const MAPPING_FORMATS: Record<string, string> = { mapping: "JSON", csv: "CSV" };

export function Downloads({ run }: { run: RunDetails }) {
  const job = result.value;
  const downloads = job?.downloads ?? run.downloads;
  if (active.value || offline.value || !downloads.length) return null;
  const model = downloads.find(({ file }) => file === "model");
  return (
    <section aria-label="Downloads" class="downloads">
      {model && (
        <>
          <a class="button primary" href={model.url} download={model.name} onClick={saver(model, job)}>
            <Icon path={mdiDownload} />
            {job?.request.compared ? "Download with names" : "Download model"}
          </a>
          <Line label={model.name}>{model.bytes !== null && formatBytes(model.bytes)}</Line>
        </>
      )}
      <Line label="Mapping">
        {downloads
          .filter((each) => each !== model)
          .map((each) => (
            <a
              key={each.file}
              class="link"
              aria-label={`Download mapping as ${MAPPING_FORMATS[each.file]}`}
              href={each.url}
              download={each.name}
              onClick={saver(each, job)}
            >
              {MAPPING_FORMATS[each.file]}
            </a>
          ))}
      </Line>
    </section>
  );
}

/** The mapping of an import belongs to no job, and its link needs no help. */
function saver({ file }: Download, job: JobStatus | null) {
  return (event: Event) => {
    if (!job) return;
    event.preventDefault();
    download(job, file);
  };
}

function Line({ label, children }: { label: string; children: preact.ComponentChildren }) {
  return (
    <p class="hint line">
      <Name title={label}>{label}</Name>
      {children}
    </p>
  );
}
