import { Icon } from "../Icon";

interface Props {
  icon: string;
  label: string;
  hint: string;
  /** Without it, the button is disabled. */
  onClick?: () => void;
}

/** A button in the header of the details. */
export function Action({ icon, label, hint, onClick }: Props) {
  return (
    <button type="button" class="button small" title={hint} aria-disabled={!onClick} onClick={onClick}>
      <Icon path={icon} />
      {label}
    </button>
  );
}
