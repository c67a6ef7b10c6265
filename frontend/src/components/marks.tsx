/** The small signs that say what an item is and what became of it, alike in every view. */

import { mdiCallMerge, mdiCircleMedium, mdiCircleSmall, mdiRhombusMedium } from "@mdi/js";
import type { ComponentChildren } from "preact";
import { level, TOLERANCE_LEVEL } from "../model/checks";
import { describeCheck, FATES, nameBeside, nameWithin } from "../model/format";
import type { Item } from "../model/items";
import type { Check } from "../protocol";
import { select } from "../state/navigation";
import { Icon } from "./Icon";

const KIND_ICONS = { scope: mdiCircleMedium, op: mdiCircleSmall, node: mdiRhombusMedium };

/** A name that loses its beginning where it is too long, since the end tells it from its neighbours. */
export function Name({ title, children }: { title?: string; children: ComponentChildren }) {
  return (
    <span class="name clipped by-start" title={title}>
      <bdi>{children}</bdi>
    </span>
  );
}

export function KindIcon({ item }: { item: Item }) {
  return <Icon path={KIND_ICONS[item.kind]} tone="faint" />;
}

/** An item's fate in a few words, with the scope that it was fused into. */
export function describeFate(item: Item): string {
  if (item.blame) return item.blame;
  if (item.fate !== "fused") return item.fate ?? "";
  const home = item.kind === "scope" ? item.name : item.op?.scope;
  const targets = item.kind === "scope" ? (item.scope?.into ?? []) : item.links.map((node) => node.node?.scope ?? "");
  const target = targets.find((path) => path && path !== home);
  return target ? `fused into ${nameBeside(target, home ?? "")}` : "fused";
}

export function explainFate(item: Item): string {
  return item.op?.unsupported ?? (item.fate ? (item.scope?.reason ?? FATES[item.fate]) : "");
}

export function FateChip({ item }: { item: Item }) {
  const text = describeFate(item);
  if (!text) return null;
  const tone = item.blame ? "blamed" : item.fate;
  return (
    <span class={`fate ${tone}`} title={item.blame === "first to differ" ? undefined : `${text}: ${explainFate(item)}`}>
      {tone === "fused" && <Icon path={mdiCallMerge} />}
      <span class="name">{text}</span>
    </span>
  );
}

/** The error as a bar on a logarithmic scale, with a tick at the tolerance. */
export function Meter({ check }: { check: Check }) {
  if (check.status === "skipped") return null;
  return (
    <span class={`meter ${check.status}`} title={describeCheck(check)}>
      <i style={{ width: `${level(check) * 100}%` }} />
      <b style={{ left: `${TOLERANCE_LEVEL * 100}%` }} />
    </span>
  );
}

/** `within` is a scope whose path goes without saying. */
export function ItemLink({ item, within = "", onPick }: { item: Item; within?: string; onPick?: () => void }) {
  const pick = () => {
    select(item);
    onPick?.();
  };
  return (
    <button type="button" class="link name" onClick={pick}>
      {nameWithin(item.name, within)}
    </button>
  );
}
