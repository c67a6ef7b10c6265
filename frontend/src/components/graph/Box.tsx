import { mdiAlertCircle, mdiAlertCircleOutline, mdiArrowExpand } from "@mdi/js";
import { formatShape } from "../../model/format";
import type { Item } from "../../model/items";
import type { Placed } from "../../model/layout";
import { describeType } from "../../model/links";
import { select } from "../../state/navigation";
import { selected } from "../../state/review";
import { Icon, IconButton } from "../Icon";
import { describeFate } from "../marks";

interface Props {
  vertex: Placed;
  /** The scope that is drawn. */
  path: string;
  marked: Set<Item>;
  onFocus: () => void;
}

/** One vertex. A click selects it, and a double click on a scope opens it. */
export function Box({ vertex, path, marked, onFocus }: Props) {
  const { item, role, label } = vertex;
  const style = {
    left: `${vertex.x}px`,
    top: `${vertex.y}px`,
    width: `${vertex.width}px`,
    height: `${vertex.height}px`,
  };
  if (!item) {
    return (
      <div class="pill model-port name clipped" style={style} title={label}>
        {label}
      </div>
    );
  }
  if (role === "neighbour") {
    return (
      <button
        type="button"
        class="pill name clipped"
        style={style}
        title={`Go to ${label}`}
        onClick={() => select(item)}
        onFocus={onFocus}
      >
        {label}
      </button>
    );
  }
  const foreign = item.parent?.name !== path;
  const opens = item.children.length > 0;
  const fate = item.fate === "converted" && !item.blame ? "" : describeFate(item);
  const type = describeType(item);
  const facts = [fate, type !== label && type, !fate && formatShape(item.shape)].filter(Boolean).join(" · ");
  const classes = [
    item.kind,
    item.fate,
    foreign && "foreign",
    item.blame && "fault",
    marked.has(item) && "linked",
    selected.value === item && "selected",
  ];
  return (
    <div class={`box ${classes.filter(Boolean).join(" ")}`} style={style} onFocusIn={onFocus}>
      <button
        type="button"
        class="box-body"
        aria-pressed={marked.has(item)}
        title={`${item.name}\n${[type, formatShape(item.shape), fate].filter(Boolean).join(" · ")}`}
        onClick={() => select(item, true)}
        onDblClick={() => opens && select(item)}
      >
        <span class="box-name">
          <span class="name clipped">{foreign ? item.name : label}</span>
          {item.faulty && <Icon path={item.blame ? mdiAlertCircle : mdiAlertCircleOutline} tone="error" />}
        </span>
        <span class="box-facts clipped">{facts}</span>
      </button>
      {opens && <IconButton path={mdiArrowExpand} label={`Open ${item.name}`} onClick={() => select(item)} />}
    </div>
  );
}
