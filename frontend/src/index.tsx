/** The module that TensorBoard loads into the tab's frame. */

import { render as mount } from "preact";

export function render(): void {
  mount(<main>ONNX</main>, document.body);
}
