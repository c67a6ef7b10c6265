/** A smaller type for the file, the error that it may cost, and the scopes that it leaves alone. */

import { useId } from "preact/hooks";
import { api } from "../../api";
import type { Settings } from "../../model/settings";
import type { RunDetails } from "../../protocol";
import { change, runList, settings } from "../../state/runs";
import { Names, Select } from "./fields";
import { useTypingFault } from "./useTypingFault";

/** What `Callback(sample=...)` leaves. Any other `.npz` file may hold anything, so only the user picks it. */
const LOGGED_SAMPLE = "onnx_names/sample.npz";

export function Precision({ run }: { run: RunDetails }) {
  const choose = (value: string) => {
    const precision = (value || null) as Settings["precision"];
    const logged = run.samples.find(({ label }) => label === LOGGED_SAMPLE)?.id ?? null;
    // Speed is half of what a precision is for, and only `profile` measures it.
    if (!precision) change({ precision, profile: false });
    else if (settings.value.precision) change({ precision });
    else change({ precision, profile: true, sample: settings.value.sample ?? logged });
  };
  return (
    <Select label="Precision" value={settings.value.precision ?? ""} onChange={choose}>
      <option value="">The model's own</option>
      <option>float16</option>
      <option>int8</option>
    </Select>
  );
}

export function PrecisionLimits() {
  const { precision, keep_float } = settings.value;
  if (!precision) return null;
  return (
    <>
      <MaxError
        fallback={String(runList.value?.max_errors[precision] ?? "")}
        hint="The costliest scopes stay in float until every output is within it."
      />
      <Names
        label="Keep in float"
        hint="Add a scope"
        names={keep_float}
        onChange={(keep_float) => change({ keep_float })}
      />
    </>
  );
}

export function MaxError({ fallback, hint }: { fallback: string; hint: string }) {
  const id = useId();
  const text = settings.value.max_error;
  const fault = useTypingFault(text.trim(), api.maxError, []);
  return (
    <div class="field">
      <label for={id}>Largest error</label>
      <input
        id={id}
        type="text"
        title="The norm of an output's error over the output's norm, as 0.01 or 1%"
        placeholder={fallback}
        spellcheck={false}
        aria-invalid={Boolean(fault)}
        aria-describedby={`${id}-hint`}
        value={text}
        onInput={(event) => change({ max_error: event.currentTarget.value })}
      />
      <p class={`hint ${fault ? "error" : ""}`} id={`${id}-hint`}>
        {fault ?? hint}
      </p>
    </div>
  );
}
