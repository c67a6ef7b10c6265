/** The export's button, its command for a shell, and its files. */

import { mdiCheck, mdiConsole, mdiDownload } from "@mdi/js";
import { useState } from "preact/hooks";
import { formatBytes } from "../../model/format";
import type { Settings } from "../../model/settings";
import type { Download } from "../../protocol";
import type { ChosenRun } from "../../state/chosenRun";
import { useCopy } from "../Code";
import { Icon } from "../Icon";

export function Actions({ chosen }: { chosen: ChosenRun }) {
  if (chosen.run.value.state === "imported") return null;
  const job = chosen.result.value?.job;
  const upToDate = job?.state === "done" && !job.out_of_date && !chosen.changedSinceExport.value;
  return (
    <div class="actions">
      {/* A button that is `disabled` would drop the keyboard's focus as the export starts. */}
      <button
        type="button"
        class={upToDate ? "button" : "button primary"}
        aria-disabled={!chosen.canExport.value}
        onClick={() => chosen.export()}
      >
        Export to ONNX
      </button>
      {chosen.hasModel.value && <CopyCommand chosen={chosen} />}
    </div>
  );
}

function CopyCommand({ chosen }: { chosen: ChosenRun }) {
  const [answer, setAnswer] = useState<{ settings: Settings; command?: string; error?: string }>();
  const [copied, copyText] = useCopy();
  const settings = chosen.settings.value;
  const ask = async () => {
    try {
      const command = await chosen.command();
      setAnswer({ settings, command });
      copyText(command);
    } catch (error) {
      setAnswer({ settings, error: (error as Error).message });
    }
  };
  const { command, error } = (answer?.settings === settings && answer) || {};
  return (
    <>
      <button type="button" class="button plain" onClick={ask}>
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

export function Downloads({ chosen }: { chosen: ChosenRun }) {
  const downloads = chosen.result.value?.job.downloads ?? chosen.run.value.downloads;
  if (chosen.active.value || !downloads.length) return null;
  const model = downloads.find(({ file }) => file === "model");
  const stale = chosen.changedSinceExport.value || chosen.result.value?.job.out_of_date;
  return (
    <section aria-label="Downloads" class="downloads">
      {model && (
        <>
          <a class={stale ? "button" : "button primary"} href={model.url} download={model.name}>
            <Icon path={mdiDownload} />
            Download model
          </a>
          <Line label={model.name}>{model.bytes !== null && formatBytes(model.bytes)}</Line>
        </>
      )}
      <Line label="Mapping">{downloads.map(mappingLink)}</Line>
    </section>
  );
}

function mappingLink({ file, url, name }: Download) {
  if (file === "model") return null;
  return (
    <a key={file} class="link" href={url} download={name} aria-label={`Download mapping as ${MAPPING_FORMATS[file]}`}>
      {MAPPING_FORMATS[file]}
    </a>
  );
}

function Line({ label, children }: { label: string; children: preact.ComponentChildren }) {
  return (
    <p class="hint line">
      <span class="name clipped" title={label}>
        {label}
      </span>
      {children}
    </p>
  );
}
