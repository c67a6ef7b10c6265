/** The inputs and outputs, each with a name to edit, and each input with its dimensions. */

import { useEffect, useId, useState } from "preact/hooks";
import { api } from "../../api";
import { formatDims, formatShape } from "../../model/format";
import type { PortEntry } from "../../protocol";
import type { ChosenRun } from "../../state/chosenRun";

export function Ports({ chosen }: { chosen: ChosenRun }) {
  const ports = chosen.preview.ports.value;
  const cut = chosen.settings.value.outputs.length > 0;
  return (
    <section class="ports" aria-label="Inputs and outputs">
      <h2>
        Inputs <span class="hint">type to rename or resize</span>
      </h2>
      {ports?.inputs.map((port) => (
        <div class="port" key={port.name}>
          <Name chosen={chosen} port={port} kind="input" />
          <Dims chosen={chosen} port={port} />
        </div>
      )) ?? <Pending chosen={chosen} />}
      <h2>
        Outputs
        {cut && (
          <button type="button" class="link" onClick={() => chosen.export({ outputs: [] })}>
            Restore the model's own
          </button>
        )}
      </h2>
      {ports?.outputs.map((port) => (
        <div class="port" key={port.name}>
          <Name chosen={chosen} port={port} kind="output" />
          <p class="hint">{formatDims(port.shape) || formatShape(port.shape)}</p>
        </div>
      )) ?? <Pending chosen={chosen} />}
    </section>
  );
}

function Pending({ chosen }: { chosen: ChosenRun }) {
  return <p class="hint">{chosen.preview.loading.value ? "Reading the model…" : "Not known"}</p>;
}

function Name({ chosen, port, kind }: { chosen: ChosenRun; port: PortEntry; kind: string }) {
  const { rename } = chosen.settings.value;
  const text = rename.get(port.name) ?? port.name;
  return (
    <div class={`port-name ${text.trim() && text !== port.name ? "edited" : ""}`}>
      <input
        type="text"
        aria-label={`Name of ${kind} ${port.name}`}
        title={`Rename ${port.name}`}
        placeholder={port.name}
        spellcheck={false}
        value={text}
        onInput={(event) => chosen.change({ rename: new Map(rename).set(port.name, event.currentTarget.value) })}
      />
      <span class="hint">{port.dtype}</span>
    </div>
  );
}

function Dims({ chosen, port }: { chosen: ChosenRun; port: PortEntry }) {
  const id = useId();
  const { shapes } = chosen.settings.value;
  const own = formatDims(port.shape);
  const text = shapes.get(port.name) ?? own;
  const error = useShapeError(port, text === own ? "" : text.trim());
  return (
    <div class={`port-dims ${text.trim() && text !== own ? "edited" : ""}`}>
      <input
        type="text"
        aria-label={`Shape of ${port.name}`}
        title="Give each dimension a size or a name"
        placeholder={own || formatShape(port.shape)}
        spellcheck={false}
        aria-invalid={Boolean(error)}
        aria-describedby={error && id}
        value={text}
        onInput={(event) => chosen.change({ shapes: new Map(shapes).set(port.name, event.currentTarget.value) })}
      />
      {error && (
        <p class="hint error" id={id}>
          {error}
        </p>
      )}
    </div>
  );
}

/** Asks the server, which has the one parser of shapes, what is wrong with a typed one. */
function useShapeError({ name, shape }: PortEntry, text: string): string | undefined {
  const [found, setFound] = useState<{ text: string; error: string }>();
  useEffect(() => {
    let wanted = true;
    const check = async () => {
      const { dims } = await api.dims(name, text);
      if (shape && dims.length !== shape.length)
        throw new Error(`Give ${shape.length} of them, such as ${formatDims(shape)}.`);
    };
    if (text) check().catch((error: Error) => wanted && setFound({ text, error: error.message }));
    return () => {
      wanted = false;
    };
  }, [name, shape, text]);
  return found?.text === text ? found.error : undefined;
}
