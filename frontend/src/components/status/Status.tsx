/** The bar above the review: how the export stands, in a line. */

import { mdiAlertCircle, mdiAlertOutline, mdiCheckCircle, mdiInformationOutline, mdiUpdate } from "@mdi/js";
import { type ComponentChildren, Fragment } from "preact";
import { useState } from "preact/hooks";
import type { JobStatus, RunDetails } from "../../protocol";
import { cancelExport, download, startExport } from "../../state/exporting";
import { active, cancelled, canExport, result, superseded, wanted } from "../../state/exports";
import { preview, previewJob } from "../../state/preview";
import { index } from "../../state/review";
import { settings } from "../../state/runs";
import { Icon } from "../Icon";
import { Message } from "../Message";
import { Causes } from "./Causes";
import { ErrorChart } from "./ErrorChart";
import { Gains } from "./Gains";
import { Progress } from "./Progress";
import { verdictOf } from "./verdict";

const ICONS = { neutral: mdiInformationOutline, good: mdiCheckCircle, warning: mdiAlertOutline, error: mdiAlertCircle };

export function Status({ run }: { run: RunDetails }) {
  const job = active.value;
  const warning = preview.value?.warning;
  const gains = !job && result.value?.state === "done" && index.value?.mapping.precision;
  return (
    <>
      <div role="status">
        {job ? <Progress job={job} preview={previewJob.value} onCancel={cancelExport} /> : <Outcome run={run} />}
      </div>
      {gains && <Gains report={gains} />}
      {warning && (
        <Notice>
          <Message text={warning} />
        </Notice>
      )}
      {!job && cancelled.value && <Notice>The {workName()} was cancelled.</Notice>}
      {!job && superseded.value && <Superseded key={superseded.value.job.id} {...superseded.value} />}
    </>
  );
}

const workName = () => (settings.value.compared === null ? "export" : "comparison");

function Outcome({ run }: { run: RunDetails }) {
  const { tone, title, facts = [], message } = verdictOf(run, index.value);
  const known = facts.filter((fact): fact is string => Boolean(fact));
  return (
    <div class={`status ${tone}`}>
      <Icon path={ICONS[tone]} />
      <div class="status-text">
        <h1>{title}</h1>
        {known.length > 0 && <Facts facts={known} />}
        {message && (
          <p class="message prose" role={tone === "error" ? "alert" : undefined} tabIndex={0}>
            <Message text={message} />
          </p>
        )}
        {index.value && result.value?.review && <Causes run={run} index={index.value} />}
      </div>
      {index.value && (result.value?.review || run.state === "imported") && <ErrorChart index={index.value} />}
    </div>
  );
}

/** The line breaks between facts, so that a number stays beside its unit. */
function Facts({ facts }: { facts: string[] }) {
  return (
    <p class="muted prose">
      {facts.map((fact, position) => (
        <Fragment key={position}>
          <span class="unbroken">{position < facts.length - 1 ? `${fact}\u00a0·` : fact}</span>{" "}
        </Fragment>
      ))}
    </p>
  );
}

function Superseded({ job, outOfDate, isReviewed }: { job: JobStatus; outOfDate: boolean; isReviewed: boolean }) {
  const [error, setError] = useState<string | null>(null);
  const isOlder = job.request.checkpoint !== wanted.value?.checkpoint;
  const last = `the last ${workName()}`;
  const cause = isOlder ? "the run has a newer checkpoint" : `its files have changed since ${last}`;
  const model = outOfDate && job.downloads.find(({ file }) => file === "model");
  return (
    <Notice>
      {outOfDate ? `Out of date: ${cause}.` : `The settings have changed since ${last}.`}
      {isReviewed && ` The review below still shows ${last}${job.checkpoint ? `, of ${job.checkpoint}` : ""}.`} {error}
      {canExport.value && (
        <button type="button" class="link" onClick={startExport}>
          {job.request.compared ? "Compare again" : "Export again"}
        </button>
      )}
      {/* Training may save faster than a model is exported. */}
      {model && canExport.value && (
        <button type="button" class="link" title={model.name} onClick={() => download(job, "model").then(setError)}>
          Save the outdated file
        </button>
      )}
    </Notice>
  );
}

export function Notice({ children }: { children: ComponentChildren }) {
  return (
    <div class="notice" role="status">
      <Icon path={mdiUpdate} />
      <p class="prose">{children}</p>
    </div>
  );
}
