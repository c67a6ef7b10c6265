import { mdiClose } from "@mdi/js";
import type { ComponentChildren } from "preact";
import { useId, useState } from "preact/hooks";
import { IconButton } from "../Icon";
import { Message } from "../Message";
import { Name } from "../marks";

interface SelectProps {
  label: string;
  value: string;
  /** The chosen option's text, where it may be too long. A `select` by itself would cut off its end. */
  shown?: string;
  /** For short options, which leave room for the label beside them. */
  inline?: boolean;
  /** Why the user should look at this choice. */
  warning?: string | null;
  onChange: (value: string) => void;
  children: ComponentChildren;
}

export function Select({ label, value, shown, inline, warning, onChange, children }: SelectProps) {
  const id = useId();
  return (
    <div class={inline ? "field inline" : "field"}>
      <label for={id}>{label}</label>
      <div class={shown ? "long-select" : undefined}>
        <select
          id={id}
          aria-describedby={warning ? `${id}-warning` : undefined}
          value={value}
          onChange={(event) => onChange(event.currentTarget.value)}
        >
          {children}
        </select>
        {shown && (
          <span aria-hidden="true">
            <Name>{shown}</Name>
          </span>
        )}
      </div>
      {warning && (
        <p class="hint warning prose" id={`${id}-warning`}>
          <Message text={warning} />
        </p>
      )}
    </div>
  );
}

interface CheckboxProps {
  label: string;
  hint: string;
  checked: boolean;
  onChange: (checked: boolean) => void;
}

export function Checkbox({ label, hint, checked, onChange }: CheckboxProps) {
  const id = useId();
  return (
    <div>
      <label class="check">
        <input
          type="checkbox"
          checked={checked}
          aria-describedby={id}
          onChange={(event) => onChange(event.currentTarget.checked)}
        />
        {label}
      </label>
      <p class="hint indented" id={id}>
        {hint}
      </p>
    </div>
  );
}

interface NamesProps {
  label: string;
  hint: string;
  names: string[];
  /** Why a typed name cannot be added. It then stays in the field. */
  faultOf?: (name: string) => string | null;
  onChange: (names: string[]) => void;
}

/** A list rather than one field, since a name may hold any separator. */
export function Names({ label, hint, names, faultOf, onChange }: NamesProps) {
  const id = useId();
  const [fault, setFault] = useState<string | null>(null);
  const add = (field: HTMLInputElement) => {
    const name = field.value.trim();
    const found = (name && faultOf?.(name)) || null;
    setFault(found);
    if (found) return;
    field.value = "";
    if (name && !names.includes(name)) onChange([...names, name]);
  };
  return (
    <div class="name-list">
      <label class="hint" for={id}>
        {label}
      </label>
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
        placeholder={hint}
        spellcheck={false}
        aria-invalid={Boolean(fault)}
        onChange={(event) => add(event.currentTarget)}
      />
      {fault && (
        <p class="hint error" role="alert">
          {fault}
        </p>
      )}
    </div>
  );
}
