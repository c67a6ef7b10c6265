/** A Material icon. Without a `label` it is decoration. */
export function Icon({ path, label, tone = "" }: { path: string; label?: string; tone?: string }) {
  return (
    <svg class={`icon ${tone}`} viewBox="0 0 24 24" role="img" aria-label={label} aria-hidden={!label}>
      {label && <title>{label}</title>}
      <path d={path} />
    </svg>
  );
}

export function IconButton({ path, label, onClick }: { path: string; label: string; onClick: () => void }) {
  return (
    <button type="button" class="icon-button" aria-label={label} title={label} onClick={onClick}>
      <Icon path={path} />
    </button>
  );
}
