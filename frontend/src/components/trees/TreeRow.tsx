import { mdiAlertCircle, mdiAlertCircleOutline, mdiChevronRight, mdiTagOffOutline } from "@mdi/js";
import { batch } from "@preact/signals";
import { searchWords } from "../../model/filter";
import { compact, counted, describeCheck, formatShape } from "../../model/format";
import { type Item, isFault } from "../../model/items";
import { describeType, holdsScopes, isForeign } from "../../model/links";
import type { Scaled } from "../../model/measures";
import { select, trees } from "../../state/navigation";
import { query, selected } from "../../state/review";
import type { Row } from "../../state/tree";
import { Icon } from "../Icon";
import { describeFate, FateChip, KindIcon, Meter, Name } from "../marks";
import type { Columns } from "./columns";

/** Deeper rows indent no further, so that their names stay in sight. */
const DEEPEST_INDENT = 8;

/** Its accessible name is its label alone. The other cells make up its description. */
export function TreeRow({ row, columns, height }: { row: Row; columns: Columns; height: number }) {
  const { item, level } = row;
  const state = trees[item.side];
  const expanded = item.children.length ? state.expanded.value.has(item.id) : undefined;
  const isSelected = selected.value === item;
  const isLinked = state.linkedRows.value.has(item);
  const foreign = isLinked && selected.value && isForeign(item, selected.value);
  const [type, shape] = [describeType(item), formatShape(item.shape)];
  const parameters = item.side === "tf" ? (item.scope?.parameters ?? 0) : 0;
  const isFound = (text: string) => searchWords(query.value).some((word) => text.toLowerCase().includes(word));
  const foundPort = isFound(item.ports);
  const formerName = item.node?.original_name;
  const precision = item.side === "tf" ? item.scope?.precision : undefined;
  const classes = [
    item.kind,
    item.fate,
    isSelected && "selected",
    isLinked && "linked",
    foreign && "foreign",
    item.blame && "fault",
  ];
  const description = [
    type,
    shape,
    parameters && counted(parameters, "parameter"),
    describeFate(item),
    foundPort && item.ports,
    item.check && describeCheck(item.check),
    precision,
    ...columns.measures.map((measure) => describeMeasure(measure, item)),
    item.faulty && !isFault(item) && "holds a problem",
    ...item.findings.map((finding) => finding.message),
  ];

  const onClick = (event: MouseEvent) =>
    batch(() => {
      const onTwisty = (event.target as Element).closest(".twisty");
      if (!onTwisty) select(item);
      // The first click opens a block to its layers, but does not bury a layer under its ops.
      if (onTwisty || isSelected) state.toggle(item, !expanded);
      else if (holdsScopes(item)) state.toggle(item, true);
    });
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the tree handles the keys of all its rows
    <div
      role="treeitem"
      class={`row columns ${item.side} ${classes.filter(Boolean).join(" ")}`}
      style={{ top: `${row.index * height}px`, height: `${height}px`, "--level": Math.min(level, DEEPEST_INDENT) }}
      tabIndex={state.cursor.value === item ? 0 : -1}
      aria-description={description.filter(Boolean).join(", ")}
      aria-level={level + 1}
      aria-posinset={row.posInSet + 1}
      aria-setsize={row.setSize}
      aria-expanded={expanded}
      aria-selected={isSelected || isLinked}
      onClick={onClick}
      onFocus={() => {
        state.cursorId.value = item.id;
      }}
    >
      <span class="cell-name">
        {expanded === undefined ? (
          <KindIcon item={item} />
        ) : (
          <span class="twisty">
            <Icon path={mdiChevronRight} />
          </span>
        )}
        <Name title={item.name}>
          <Marked text={item.label} />
        </Name>
        {foundPort && (
          <span class="tag" aria-hidden="true" title="An input that it reads, or an output that it makes">
            <Marked text={item.ports} />
          </span>
        )}
        {formerName && isFound(formerName) && (
          <span class="hint clipped" aria-hidden="true" title={`Its name in the compared file: ${formerName}`}>
            <Marked text={formerName} />
          </span>
        )}
        <Flags item={item} />
      </span>
      <span class="cell-facts" aria-hidden="true">
        <span class="cell-type clipped" title={type}>
          <Marked text={type} />
        </span>
        {columns.plain.includes("Shape") && (
          <span class="cell-shape clipped" title={shape}>
            {shape}
          </span>
        )}
        {columns.plain.includes("Params") && (
          <span class="cell-params" title={counted(parameters, "parameter")}>
            {parameters > 0 && compact(parameters)}
          </span>
        )}
        {columns.plain.includes("Precision") && (
          <span class="cell-precision" data-precision={precision} title={item.scope?.precision_reason}>
            {precision}
          </span>
        )}
      </span>
      {columns.plain.includes("Fate") && (
        <span class="cell-fate" aria-hidden="true">
          <FateChip item={item} />
        </span>
      )}
      {columns.plain.includes("Error") && (
        <span class="cell-error" aria-hidden="true">
          {item.check && <Meter check={item.check} />}
        </span>
      )}
      {columns.measures.map((measure) => (
        <MeasureCell key={measure.name} measure={measure} item={item} />
      ))}
    </div>
  );
}

function describeMeasure({ of, noun, format }: Scaled, item: Item): string | undefined {
  const value = of(item);
  return value === undefined ? undefined : `${noun} ${format(value)}`;
}

/** The figure, over its bar. */
function MeasureCell({ measure, item }: { measure: Scaled; item: Item }) {
  const value = measure.of(item);
  return (
    <span class={`cell-measure ${measure.name}`} aria-hidden="true" title={describeMeasure(measure, item)}>
      {value ? (
        <>
          <i style={{ width: `${(value / measure.full) * 100}%` }} />
          <span>{measure.format(value)}</span>
        </>
      ) : null}
    </span>
  );
}

function Flags({ item }: { item: Item }) {
  const own = item.op?.unsupported ?? (item.check?.status === "failed" && describeCheck(item.check));
  return (
    <span class="flags" aria-hidden="true">
      {item.faulty && (
        <Icon
          path={item.blame ? mdiAlertCircle : mdiAlertCircleOutline}
          tone="error"
          label={own || "It holds a problem"}
        />
      )}
      {item.findings[0] && <Icon path={mdiTagOffOutline} tone="advice" label={item.findings[0].message} />}
    </span>
  );
}

/** Text with the first match of the search marked. */
function Marked({ text }: { text: string }) {
  const lower = text.toLowerCase();
  const word = lower.length === text.length && searchWords(query.value).find((word) => lower.includes(word));
  if (!word) return <>{text}</>;
  const start = lower.indexOf(word);
  return (
    <>
      {text.slice(0, start)}
      <mark>{text.slice(start, start + word.length)}</mark>
      {text.slice(start + word.length)}
    </>
  );
}
