/** The review of names: what was left unnamed, and the line that would name it. */

import { mdiTagCheckOutline } from "@mdi/js";
import { useState } from "preact/hooks";
import { whole } from "../model/format";
import { type Index, itemsOf } from "../model/items";
import type { Finding } from "../protocol";
import { view } from "../state/review";
import { Code } from "./Code";
import { Empty } from "./Empty";
import { ItemLink } from "./marks";
import { nameFieldId } from "./sidebar/Ports";

const GROUPS: [Finding["kind"], string][] = [
  ["unnamed", "Left unnamed"],
  ["unscoped", "Outside any scope"],
  ["renamed", "Renamed to stay unique"],
];
const PAGE = 50;
const MOST_NAMES = 5;

export function NamesView({ index }: { index: Index }) {
  if (!index.findings.length) {
    return (
      <Empty icon={mdiTagCheckOutline} title="Nothing is left to name">
        <p>Every layer, input and output that you can name has a name of yours. No op lies outside a scope.</p>
      </Empty>
    );
  }
  return (
    <div class="names">
      {GROUPS.map(([kind, title]) => (
        <Group key={kind} title={title} findings={index.findings.filter((one) => one.kind === kind)} index={index} />
      ))}
    </div>
  );
}

function Group({ title, findings, index }: { title: string; findings: Finding[]; index: Index }) {
  const [shown, setShown] = useState(PAGE);
  if (!findings.length) return null;
  return (
    <section>
      <h2>
        {title} <span class="count">{whole(findings.length)}</span>
      </h2>
      <ul>
        {findings.slice(0, shown).map((finding) => (
          <li key={`${finding.target} ${finding.names[0]}`}>
            <div>
              <Subject finding={finding} index={index} />
              <p class="muted prose">{finding.message}</p>
            </div>
            <Code text={finding.code} what="the line" />
          </li>
        ))}
      </ul>
      {findings.length > shown && (
        <button type="button" class="button" onClick={() => setShown(shown + 4 * PAGE)}>
          Show more
        </button>
      )}
    </section>
  );
}

function Subject({ finding, index }: { finding: Finding; index: Index }) {
  const items = itemsOf(finding, index);
  const isPort = finding.target === "input" || finding.target === "output";
  const editName = () => document.getElementById(nameFieldId(finding.target, finding.names[0] ?? ""))?.focus();
  const showTrees = () => {
    view.value = "trees";
  };
  return (
    <div class="inline-list">
      <span class="tag">{finding.target}</span>
      {items.slice(0, MOST_NAMES).map((item) => (
        <ItemLink key={item.id} item={item} onPick={showTrees} />
      ))}
      {items.length > MOST_NAMES && <span class="muted">and {whole(items.length - MOST_NAMES)} more</span>}
      {!items.length && <span class="name">{finding.names.join(", ")}</span>}
      {isPort && !index.mapping.comparison && (
        <button type="button" class="link" onClick={editName}>
          Rename it in the export
        </button>
      )}
    </div>
  );
}
