/** The pieces of a list of facts. */

import { mdiAlertCircle, mdiCheck } from "@mdi/js";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { describeCheck, formatShape, whole } from "../../model/format";
import type { Check, Shape } from "../../protocol";
import { index } from "../../state/review";
import { Icon } from "../Icon";

export function Fact({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    <>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </>
  );
}

interface ListProps<T> {
  label: string;
  of: T[];
  layout?: "inline-list" | "table";
  children: (entry: T) => ComponentChildren;
}

const FIRST_SHOWN = 6;
const THEN_SHOWN = 100;

/** A fact with many entries, of which the first show. Nothing where there are none. */
export function FactList<T>({ label, of, layout, children }: ListProps<T>) {
  const [shown, setShown] = useState(FIRST_SHOWN);
  if (!of.length) return null;
  return (
    <Fact label={label}>
      <ul class={layout}>
        {of.slice(0, shown).map((entry, position) => (
          <li key={position}>{children(entry)}</li>
        ))}
        {of.length > shown && (
          <li>
            <button type="button" class="link muted" onClick={() => setShown(shown + THEN_SHOWN)}>
              {whole(of.length - shown)} more…
            </button>
          </li>
        )}
      </ul>
    </Fact>
  );
}

export function Tensor({ name, dtype, shape }: { name?: string; dtype?: string; shape?: Shape }) {
  return (
    <>
      {name && <code class="name tensor">{name}</code>}{" "}
      <span class="muted">{[dtype, dtype && formatShape(shape)].filter(Boolean).join(" · ")}</span>
    </>
  );
}

export function Checked({ check }: { check: Check }) {
  return (
    <span class={`checked ${check.status}`}>
      {check.status !== "skipped" && <Icon path={check.status === "passed" ? mdiCheck : mdiAlertCircle} />}
      {describeCheck(check)}
      {index.value?.mapping.precision && <span class="muted"> · in the float file</span>}
    </span>
  );
}
