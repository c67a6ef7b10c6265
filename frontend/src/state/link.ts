/** Keeps all that the user chose in TensorBoard's URL, so that a link, a reload and Back each give the same picture. */

import { batch, computed, effect } from "@preact/signals";
import { type Link, parseFragment, withLink } from "../host/fragment";
import { MEASURE_NAMES } from "../model/measures";
import { fromParams, toParams } from "../model/params";
import { same } from "../model/values";
import { filter, reveal, switchRun } from "./navigation";
import { openedId, problemsOnly, query, selectedId, sortName, VIEWS, view } from "./review";
import { change, runId, settings } from "./runs";

/** Browsers refuse to rewrite the URL as often as a held key repeats. */
const WRITE_DELAY_MS = 150;

type Gesture = "click" | "keys" | null;

const link = computed<Link>(() => ({
  run: runId.value ?? "",
  ...toParams(settings.value),
  view: view.value === "trees" ? "" : view.value,
  search: query.value,
  problems: problemsOnly.value ? "true" : "",
  sort: sortName.value ?? "",
  select: selectedId.value ?? "",
  in: openedId.value ?? "",
}));

function obey(given: Link): void {
  batch(() => {
    if (given.run && given.run !== runId.value) switchRun(given.run);
    if (given.run) change(fromParams(given));
    view.value = VIEWS.find((name) => name === given.view) ?? "trees";
    filter(given.search ?? "", given.problems === "true");
    sortName.value = MEASURE_NAMES.find((name) => name === given.sort) ?? null;
    selectedId.value = given.select ?? null;
    openedId.value = given.in ?? null;
    reveal();
  });
}

export function followLink(): void {
  const { location, history } = window.parent;
  // Back undoes a click, or a whole stretch of typing or of arrow keys. What the page does by itself is no step.
  let gesture: Gesture = null;
  let lastGesture: Gesture = null;
  const note = (event: Event) => {
    gesture = event.type === "click" || event.type === "change" ? "click" : (gesture ?? "keys");
  };
  for (const type of ["click", "change", "keydown", "input"]) document.addEventListener(type, note, true);

  const write = () => {
    const fragment = withLink(location.hash, link.value);
    const isStep = gesture === "click" || (gesture === "keys" && lastGesture !== "keys");
    if (same(parseFragment(fragment), parseFragment(location.hash))) return;
    history[isStep ? "pushState" : "replaceState"](history.state, "", new URL(fragment, location.href));
    lastGesture = gesture;
    gesture = null;
  };

  obey(parseFragment(location.hash));
  window.parent.addEventListener("hashchange", ({ oldURL, newURL }) => {
    const [before, after] = [oldURL, newURL].map((url) => parseFragment(new URL(url).hash));
    gesture = lastGesture = null;
    if (after?.run && !same(before, after)) obey(after);
  });
  // A reload must find the settings at once. The rest can wait until it is drawn, since a step takes TensorBoard a while.
  effect(() => {
    runId.value;
    settings.value;
    queueMicrotask(write);
  });
  effect(() => {
    link.value;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const frame = requestAnimationFrame(() => {
      timer = setTimeout(write, gesture === "keys" ? WRITE_DELAY_MS : 0);
    });
    return () => {
      cancelAnimationFrame(frame);
      clearTimeout(timer);
    };
  });
}
