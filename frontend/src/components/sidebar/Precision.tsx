/** A smaller type for the file, the error that it may cost, and the scopes that it leaves alone. */

import { useId } from "preact/hooks";
import { api } from "../../api";
import type { Settings } from "../../model/settings";
import type { RunDetails } from "../../protocol";
import { change, runList, settings } from "../../state/runs";
import { Names, Select } from "./fields";
import { Sample } from "./SideFiles";
import { useTypingFault } from "./useTypingFault";

/** What `Callback(sample=...)` leaves. Any other `.npz` file may hold anything, so only the user picks it. */
const LOGGED_SAMPLE = "onnx_names/sample.npz";

export function Precision({ run }: { run: RunDetails }) {
  const { precision, sample, keep_float } = settings.value;
  const choose = (value: string) => {
    const chosen = (value || null) as Settings["precision"];
    const logged = run.samples.find(({ label }) => label === LOGGED_SAMPLE)?.id ?? null;
    // Speed is half of what a precision is for, and only `profile` measures it.
    if (!chosen) change({ precision: null, profile: false });
    else if (precision) change({ precision: chosen });
    else change({ precision: chosen, profile: true, sample: sample ?? logged });
  };
  return (
    <section>
      <Select label="Precision" inline value={precision ?? ""} onChange={choose}>
        <option value="">Unchanged</option>
        <option>float16</option>
        <option>int8</option>
      </Select>
      {precision && (
        <>
          <MaxError
            fallback={String(runList.value?.max_errors[precision] ?? "")}
            hint="To keep every output within it, the scopes that add the most error stay in float."
          />
          <Sample run={run} />
          <Names
            label="Keep in float"
            hint="Add a scope"
            names={keep_float}
            onChange={(keep_float) => change({ keep_float })}
          />
        </>
      )}
    </section>
  );
}

export function MaxError({ fallback, hint }: { fallback: string; hint: string }) {
  const id = useId();
  const text = settings.value.max_error;
  const fault = useTypingFault(text.trim(), api.maxError, []);
  return (
    <div class="field inline">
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
