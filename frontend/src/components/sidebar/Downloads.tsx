/** The files of the export that the screen stands for. */

import { mdiDownload } from "@mdi/js";
import { offline } from "../../api";
import { formatBytes } from "../../model/format";
import type { Download, JobStatus, RunDetails } from "../../protocol";
import { download } from "../../state/exporting";
import { active, result } from "../../state/exports";
import { Icon } from "../Icon";
import { Name } from "../marks";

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
