import { mdiAlertCircle, mdiAlertCircleOutline, mdiArrowExpand } from "@mdi/js";
import { batch } from "@preact/signals";
import { formatShape } from "../../model/format";
import type { Item } from "../../model/items";
import type { Placed } from "../../model/layout";
import { describeType } from "../../model/links";
import { open, select } from "../../state/navigation";
import { selected } from "../../state/review";
import { Icon, IconButton } from "../Icon";
import { describeFate, Name } from "../marks";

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
      <div class="pill model-port" style={style} title={label}>
        <Name>{label}</Name>
      </div>
    );
  }
  if (role === "neighbour") {
    return (
      <button
        type="button"
        class="pill"
        style={style}
        title={`Go to ${label}`}
        onClick={() => select(item)}
        onFocus={onFocus}
      >
        <Name>{label}</Name>
      </button>
    );
  }
  const foreign = item.parent?.name !== path;
  const opens = item.children.length > 0;
  const enter = () =>
    batch(() => {
      select(item, true);
      open(item);
    });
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
    <div class={`box ${classes.filter(Boolean).join(" ")}`} style={style} data-id={item.id} onFocusIn={onFocus}>
      <button
        type="button"
        class="box-body"
        aria-pressed={marked.has(item)}
        title={`${item.name}\n${[type, formatShape(item.shape), fate].filter(Boolean).join(" · ")}`}
        onClick={() => select(item, true)}
        onDblClick={() => opens && enter()}
      >
        <span class="box-name">
          <Name>{foreign ? item.name : label}</Name>
          {item.faulty && <Icon path={item.blame ? mdiAlertCircle : mdiAlertCircleOutline} tone="error" />}
        </span>
        <span class="box-facts clipped">{facts}</span>
      </button>
      {opens && <IconButton path={mdiArrowExpand} label={`Open ${item.name}`} onClick={enter} />}
    </div>
  );
}
