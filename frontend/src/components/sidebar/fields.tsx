import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { Message } from "../Message";

interface SelectProps {
  label: string;
  value: string;
  /** Why the user should look at this choice. */
  warning?: string | null;
  onChange: (value: string) => void;
  children: ComponentChildren;
}

export function Select({ label, value, warning, onChange, children }: SelectProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select
        id={id}
        aria-describedby={warning ? `${id}-warning` : undefined}
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        {children}
      </select>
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
