/** Where the exported graph starts and ends, for a part of a model, or a graph without inputs of its own. */

import { mdiClose } from "@mdi/js";
import { useId } from "preact/hooks";
import type { ChosenRun } from "../../state/chosenRun";
import { IconButton } from "../Icon";

export function Cuts({ chosen }: { chosen: ChosenRun }) {
  const { inputs, outputs } = chosen.settings.value;
  const needed = inputs.length + outputs.length > 0 || /--(in|out)put\b/.test(chosen.refusal.value);
  return (
    <section>
      <details class="cuts" open={needed || undefined}>
        <summary>Cut the graph</summary>
        <Names label="Start at" flag="--input" names={inputs} onChange={(inputs) => chosen.change({ inputs })} />
        <Names label="End at" flag="--output" names={outputs} onChange={(outputs) => chosen.change({ outputs })} />
      </details>
    </section>
  );
}

interface Props {
  label: string;
  /** Messages call the option by this name. */
  flag: string;
  names: string[];
  onChange: (names: string[]) => void;
}

/** A list rather than one field, since a name may hold any separator. */
function Names({ label, flag, names, onChange }: Props) {
  const id = useId();
  const add = (field: HTMLInputElement) => {
    const name = field.value.trim();
    field.value = "";
    if (name && !names.includes(name)) onChange([...names, name]);
  };
  return (
    <div>
      <p class="hint line">
        <label for={id}>{label}</label>
        <code>{flag}</code>
      </p>
      <ul>
        {names.map((name) => (
          <li key={name}>
            <span class="name">{name}</span>
            <IconButton
              path={mdiClose}
              label={`Remove ${name}`}
              onClick={() => onChange(names.filter((other) => other !== name))}
            />
          </li>
        ))}
      </ul>
      <input
        id={id}
        type="text"
        placeholder="Add a scope or tensor"
        spellcheck={false}
        onChange={(event) => add(event.currentTarget)}
      />
    </div>
  );
}
