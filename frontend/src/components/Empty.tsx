import type { ComponentChildren } from "preact";
import { Icon } from "./Icon";

/** Says why a part of the tab has nothing to show. */
export function Empty({ icon, title, children }: { icon?: string; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      {icon && <Icon path={icon} />}
      <p class="empty-title">{title}</p>
      {children && <div class="prose">{children}</div>}
    </div>
  );
}
