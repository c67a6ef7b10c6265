/** The module that TensorBoard loads into the tab's frame. */

import { render as mount } from "preact";
import { App } from "./components/App";
import { followTheme, hostFonts } from "./host/appearance";
import { onReload } from "./host/reloads";
import { followExports, refresh } from "./state/exporting";
import { followLink } from "./state/link";
import { followMappings } from "./state/navigation";
import { followRuns } from "./state/runs";
import { styles } from "./styles";

export function render(): void {
  document.title = "ONNX";
  document.documentElement.lang = "en";
  document.head.appendChild(document.createElement("style")).textContent = hostFonts() + styles;
  followTheme();
  mount(<App />, document.body.appendChild(document.createElement("div")));
  followLink();
  followRuns();
  followExports();
  followMappings();
  onReload(refresh);
}
