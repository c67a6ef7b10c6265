/** Keeps the run, the selection and the view in TensorBoard's URL, so that a link or a reload restores them. */

import { effect } from "@preact/signals";
import { parseFragment, withLink } from "../host/fragment";
import { selectWhenShown } from "./navigation";
import { selectedId, VIEWS, view } from "./review";
import { refreshRuns, runId } from "./runs";

/** Browsers refuse to rewrite the URL as often as a held key repeats. */
const WRITE_DELAY_MS = 150;

export async function followLink(): Promise<void> {
  const { location, history } = window.parent;
  const read = async () => {
    const link = parseFragment(location.hash);
    view.value = VIEWS.find((name) => name === link.view) ?? "trees";
    await refreshRuns(link.run);
    selectWhenShown((link.run === runId.value && link.select) || null);
  };
  await read();
  window.parent.addEventListener("hashchange", ({ oldURL, newURL }) => {
    const [before, after] = [oldURL, newURL].map((url) => parseFragment(new URL(url).hash));
    if (after?.run && JSON.stringify(before) !== JSON.stringify(after)) read();
  });
  effect(() => {
    const link = {
      run: runId.value ?? "",
      select: selectedId.value ?? "",
      view: view.value === "trees" ? "" : view.value,
    };
    const write = () => history.replaceState(history.state, "", new URL(withLink(location.hash, link), location.href));
    const timer = setTimeout(write, WRITE_DELAY_MS);
    return () => clearTimeout(timer);
  });
}
