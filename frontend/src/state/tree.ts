/** One tree's rows: which scopes are expanded, and where the keyboard is. */

import {
  buildProxiedInstance,
  createTree,
  type FeatureImplementation,
  hotkeysCoreFeature,
  type ItemInstance,
  syncDataLoaderFeature,
  type TreeInstance,
} from "@headless-tree/core";
import { computed, signal } from "@preact/signals";
import type { Filtered } from "../model/filter";
import type { Index, Item, Side } from "../model/items";
import { ancestors, scopesToReveal } from "../model/links";
import { type Measure, sortedBy } from "../model/measures";
import { filtered, index, linked, selected, sorting } from "./review";

export class TreeState {
  readonly scrollTop = signal(0);
  /** The id of the row that last had the focus. */
  readonly cursorId = signal<string | null>(null);
  /** What the user expanded (true) or collapsed (false). It overrides what a search or a selection opens. */
  private readonly toggled = signal<ReadonlyMap<string, boolean>>(new Map());
  private lastExpanded = new Set<string>();

  constructor(
    readonly side: Side,
    private readonly onSelect: (item: Item) => void,
  ) {}

  private readonly filter = computed(() => filtered.value?.[this.side] ?? null);

  /** A selection in the other tree opens scopes only while it lasts, so that browsing leaves no mess behind. */
  private readonly revealed = computed(() => {
    const item = selected.value;
    return item && index.value && item.side !== this.side ? scopesToReveal(item, index.value).map(({ id }) => id) : [];
  });

  /** Keeps its identity while it is equal, since a change lists all rows again. */
  readonly expanded = computed(() => {
    const ids = new Set([...(this.filter.value?.open ?? []), ...this.revealed.value]);
    for (const [id, open] of this.toggled.value) open ? ids.add(id) : ids.delete(id);
    if (ids.size !== this.lastExpanded.size || [...ids].some((id) => !this.lastExpanded.has(id))) {
      this.lastExpanded = ids;
    }
    return this.lastExpanded;
  });

  private readonly tree = computed(() => index.value && this.createTree(index.value));

  readonly rows = computed<Rows | null>(() => {
    const [tree, shown] = [this.tree.value, index.value];
    if (!tree || !shown) return null;
    const dataLoader = loader(shown, this.side, this.filter.value, sorting.value);
    const expandedItems = [...this.expanded.value].flatMap((id) => shown.byId.get(id) ?? []).map(keyOf);
    tree.setConfig((config) => ({ ...config, dataLoader, state: { expandedItems } }));
    return new Rows(tree, this.expanded.value, this.filter.value);
  });

  /** The rows that stand for the counterparts of the other tree's selection. */
  readonly linkedRows = computed(() => {
    const rows = this.rows.value;
    const others = rows && selected.value?.side !== this.side ? linked.value : [];
    return new Set(others.flatMap((item) => rows?.standIn(item) ?? []));
  });

  readonly linkedPositions = computed(() => {
    const rows = this.rows.value;
    return rows ? [...this.linkedRows.value].map((item) => rows.positionOf(item)).sort((a, b) => a - b) : [];
  });

  /** The row that the Tab key lands on. */
  readonly cursor = computed(() => {
    const rows = this.rows.value;
    const last = index.value?.byId.get(this.cursorId.value ?? "");
    return (last && rows?.standIn(last)) ?? [...this.linkedRows.value][0] ?? rows?.at(0)?.item;
  });

  /** Also keeps the way to the item open, once the selection or the search that opened it is gone. */
  toggle(item: Item, open: boolean): void {
    const way = ancestors(item).map(({ id }) => [id, true] as const);
    this.toggled.value = new Map([...this.toggled.value, ...way, [item.id, open]]);
  }

  /** Lets a new selection or search open what the user had collapsed. */
  forgetCollapsed(): void {
    this.toggled.value = new Map([...this.toggled.value].filter(([, open]) => open));
  }

  collapseAll(): void {
    this.toggled.value = new Map([...this.expanded.value].map((id) => [id, false]));
  }

  reset(): void {
    this.toggled.value = new Map();
    this.cursorId.value = null;
  }

  private createTree(shown: Index): TreeInstance<Item> {
    const select = () => this.cursor.value && this.onSelect(this.cursor.value);
    // The library decides what each key does. The state stays here, and the component moves the focus.
    const controlled: FeatureImplementation<Item> = {
      treeInstance: {
        getFocusedItem: ({ tree }) => tree.getItemInstance(keyOf(this.cursor.value ?? shown.roots[this.side])),
        updateDomFocus: () => {},
      },
      itemInstance: {
        setFocused: ({ item }) => this.onSelect(item.getItemData()),
        expand: ({ item }) => this.toggle(item.getItemData(), true),
        collapse: ({ item }) => this.toggle(item.getItemData(), false),
      },
    };
    const tree = createTree<Item>({
      rootItemId: keyOf(shown.roots[this.side]),
      dataLoader: loader(shown, this.side, null, null),
      getItemName: (row) => row.getItemData().label,
      isItemFolder: (row) => row.getItemData().children.length > 0,
      instanceBuilder: buildProxiedInstance,
      features: [syncDataLoaderFeature, hotkeysCoreFeature, controlled],
      hotkeys: {
        customEnter: { hotkey: "Enter", handler: select },
        customSpace: { hotkey: "Space", preventDefault: true, handler: select },
      },
    });
    tree.setMounted(true);
    return tree;
  }
}

/** The library keeps its rows in plain objects, which whole numbers index far faster than long paths do. */
function keyOf(item: Item): string {
  return String(item.serial + 1);
}

function loader({ items, roots }: Index, side: Side, filter: Filtered | null, measure: Measure | null) {
  const getItem = (key: string) => items[side][Number(key) - 1] ?? roots[side];
  const getChildren = (key: string) => {
    const { children } = getItem(key);
    const kept = filter ? children.filter(filter.keeps) : children;
    return (measure ? sortedBy(measure, kept) : kept).map(keyOf);
  };
  return { getItem, getChildren };
}

export type Row = ReturnType<ItemInstance<Item>["getItemMeta"]> & { item: Item };

/** The visible rows at one moment. */
export class Rows {
  readonly count: number;

  constructor(
    readonly tree: TreeInstance<Item>,
    private readonly expanded: Set<string>,
    private readonly filter: Filtered | null,
  ) {
    this.count = tree.getItems().length;
  }

  at(position: number): Row | undefined {
    const row = this.tree.getItems()[position];
    return row && { ...row.getItemMeta(), item: row.getItemData() };
  }

  positionOf(item: Item): number {
    return this.tree.getItemInstance(keyOf(item)).getItemMeta().index;
  }

  /** The item itself if it is visible, else the collapsed scope that hides it. Undefined if it is filtered out. */
  standIn(item: Item): Item | undefined {
    if (!item.parent || this.filter?.keeps(item) === false) return undefined;
    let visible = item;
    for (let above = item.parent; above.parent; above = above.parent) if (!this.expanded.has(above.id)) visible = above;
    return visible;
  }
}
