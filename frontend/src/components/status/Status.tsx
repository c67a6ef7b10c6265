/** The bar above the review: how the export stands, in a line. */

import { mdiAlertCircle, mdiAlertOutline, mdiCheckCircle, mdiInformationOutline, mdiUpdate } from "@mdi/js";
import type { ChosenRun } from "../../state/chosenRun";
import { index } from "../../state/review";
import { runsError } from "../../state/runs";
import { Icon } from "../Icon";
import { Message } from "../Message";
import { ErrorChart } from "./ErrorChart";
import { Progress } from "./Progress";
import { verdictOf } from "./verdict";

const ICONS = { neutral: mdiInformationOutline, good: mdiCheckCircle, warning: mdiAlertOutline, error: mdiAlertCircle };

export function Status({ chosen }: { chosen: ChosenRun }) {
  const active = chosen.active.value;
  return (
    <>
      <div role="status">
        {active ? (
          <Progress job={active} preview={chosen.preview.pending.value} onCancel={() => chosen.cancel()} />
        ) : (
          <Outcome chosen={chosen} />
        )}
      </div>
      {!active && <Notice chosen={chosen} />}
    </>
  );
}

function Outcome({ chosen }: { chosen: ChosenRun }) {
  const { tone, title, facts = [], message } = verdictOf(chosen, index.value);
  const known = facts.filter(Boolean);
  return (
    <div class={`status ${tone}`}>
      <Icon path={ICONS[tone]} />
      <div class="status-text">
        <h1>{title}</h1>
        {known.length > 0 && <p class="muted prose">{known.join(" · ")}</p>}
        {message && (
          <p class="message prose" role={tone === "error" ? "alert" : undefined} tabIndex={0}>
            <Message text={message} />
          </p>
        )}
      </div>
      {index.value && <ErrorChart index={index.value} />}
    </div>
  );
}

function Notice({ chosen }: { chosen: ChosenRun }) {
  const outOfDate = chosen.result.value?.job.out_of_date && "Out of date: the run has a newer checkpoint.";
  const changed = chosen.changedSinceExport.value && "The settings have changed since this export.";
  const cancelled = chosen.cancelled.value && "The export was cancelled.";
  const text = runsError.value ?? (cancelled || outOfDate || changed);
  if (!text) return null;
  return (
    <p class="notice" role="status">
      <Icon path={mdiUpdate} />
      {text}
      {!runsError.value && chosen.canExport.value && (
        <button type="button" class="link" onClick={() => chosen.export()}>
          Export again
        </button>
      )}
    </p>
  );
}
