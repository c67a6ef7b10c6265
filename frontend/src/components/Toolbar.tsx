import { mdiMagnify } from "@mdi/js";
import { batch } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { searchTexts } from "../model/filter";
import { whole } from "../model/format";
import type { Index } from "../model/items";
import { filter, select, selectBestHit, selectHit, show } from "../state/navigation";
import { problemsOnly, query, VIEWS, type View, view } from "../state/review";
import { Icon } from "./Icon";
import { isInField } from "./keys";

const TITLES: Record<View, string> = { trees: "Trees", graph: "Graph", names: "Names" };

export function Toolbar({ index }: { index: Index }) {
  return (
    <div class="toolbar">
      <Tabs findings={index.findings.length} />
      <Search index={index} />
      <label class="check">
        <input
          type="checkbox"
          checked={problemsOnly.value}
          onChange={(event) => showFiltered(query.value, event.currentTarget.checked)}
        />
        Problems only
      </label>
    </div>
  );
}

function showFiltered(text: string, problems: boolean): void {
  batch(() => {
    filter(text, problems);
    if (view.value !== "graph") return show("trees");
    if (text.trim() || problems) select(null, true);
    selectBestHit();
  });
}

function Tabs({ findings }: { findings: number }) {
  const step = (event: KeyboardEvent) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const next = by && VIEWS.at((VIEWS.indexOf(view.value) + by) % VIEWS.length);
    if (!next) return;
    show(next);
    document.getElementById(`tab-${next}`)?.focus();
  };
  return (
    <div class="tabs" role="tablist" aria-label="View" onKeyDown={step}>
      {VIEWS.map((name) => (
        <button
          key={name}
          id={`tab-${name}`}
          type="button"
          role="tab"
          aria-controls="view"
          aria-selected={view.value === name}
          tabIndex={view.value === name ? 0 : -1}
          onClick={() => show(name)}
        >
          {TITLES[name]}
          {name === "names" && findings > 0 && <span class="count">{whole(findings)}</span>}
        </button>
      ))}
    </div>
  );
}

function Search({ index }: { index: Index }) {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const jump = (event: KeyboardEvent) => {
      if (event.key !== "/" || isInField(event)) return;
      event.preventDefault();
      input.current?.focus();
    };
    document.addEventListener("keydown", jump);
    return () => document.removeEventListener("keydown", jump);
  }, []);
  return (
    <div class="search">
      <Icon path={mdiMagnify} tone="faint" />
      <input
        ref={input}
        type="search"
        aria-label="Search names and types"
        placeholder="Search names and types"
        spellcheck={false}
        value={query.value}
        onFocus={() => searchTexts(index)}
        onInput={(event) => showFiltered(event.currentTarget.value, problemsOnly.value)}
        onKeyDown={(event) => event.key === "Enter" && selectHit(event.shiftKey ? -1 : 1)}
      />
    </div>
  );
}
