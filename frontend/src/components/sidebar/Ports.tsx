/** The inputs and outputs, each with a name to edit, and each input with its dimensions. */

import { useEffect, useId, useState } from "preact/hooks";
import { api } from "../../api";
import { formatDims, formatShape } from "../../model/format";
import { typedFor } from "../../model/settings";
import type { PortEntry } from "../../protocol";
import { startExport } from "../../state/exporting";
import { result, review } from "../../state/exports";
import { obstacle, ports, portsAreSettled } from "../../state/preview";
import { change, settings } from "../../state/runs";
import { Names } from "./fields";

export function Ports() {
  const { outputs, declared } = settings.value;
  const mayDeclare = declared.length > 0 || `${obstacle.value} ${result.value?.error}`.includes("“Inputs”");
  // The file's own shapes follow what was typed for the inputs.
  const exported = result.value?.state === "done" ? review.value?.mapping.outputs : null;
  const describe = ({ shape }: PortEntry) => formatDims(shape) || formatShape(shape);
  const restore = () => {
    change({ outputs: [] });
    startExport();
  };
  return (
    <section class="ports" aria-label="Inputs and outputs">
      <h2>
        Inputs <span class="hint">type to rename or resize</span>
      </h2>
      {ports.value?.inputs.map((port) => (
        <div class="port" key={port.name}>
          <Name port={port} kind="input" />
          <Dims port={port} />
        </div>
      )) ?? <Pending />}
      {mayDeclare && (
        <Names
          label="Declare an input"
          hint="image=batch,28,28,1:float32"
          names={declared}
          onChange={(declared) => change({ declared })}
        />
      )}
      <h2>
        Outputs
        {outputs.length > 0 && (
          <button type="button" class="link" onClick={restore}>
            Restore the model's own
          </button>
        )}
      </h2>
      {ports.value?.outputs.map((port, position) => (
        <div class="port" key={port.name}>
          <Name port={port} kind="output" />
          <p class="hint">{describe(exported?.[position] ?? port)}</p>
        </div>
      )) ?? <Pending />}
    </section>
  );
}

function Pending() {
  return <p class="hint">{portsAreSettled.value ? "Not known" : "Reading the model…"}</p>;
}

export const nameFieldId = (kind: string, name: string) => `${kind}-${name.replace(/\s/g, "_")}`;

function Name({ port, kind }: { port: PortEntry; kind: string }) {
  const { rename } = settings.value;
  const text = typedFor(rename, port.name) ?? port.name;
  return (
    <div class={`port-name ${text.trim() && text !== port.name ? "edited" : ""}`}>
      <input
        type="text"
        id={nameFieldId(kind, port.name)}
        aria-label={`Name of ${kind} ${port.name}`}
        title={`Rename ${port.name}`}
        placeholder={port.name}
        spellcheck={false}
        value={text}
        onInput={(event) => change({ rename: { ...rename, [port.name]: event.currentTarget.value } })}
      />
      <span class="hint">{port.dtype}</span>
    </div>
  );
}

function Dims({ port }: { port: PortEntry }) {
  const id = useId();
  const { shapes } = settings.value;
  const own = formatDims(port.shape);
  const text = typedFor(shapes, port.name) ?? own;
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
        onInput={(event) => change({ shapes: { ...shapes, [port.name]: event.currentTarget.value } })}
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
