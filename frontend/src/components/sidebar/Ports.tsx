/** The inputs and outputs, each with a name to edit, and each input with its dimensions. */

import { useId } from "preact/hooks";
import { api } from "../../api";
import { counted, formatDims, formatShape } from "../../model/format";
import { entryOf } from "../../model/values";
import type { PortEntry } from "../../protocol";
import { startExport } from "../../state/exporting";
import { advises, result, review } from "../../state/exports";
import { ports, portsAreSettled } from "../../state/preview";
import { change, settings } from "../../state/runs";
import { Names } from "./fields";
import { useTypingFault } from "./useTypingFault";

export function Ports() {
  const { outputs } = settings.value;
  // The file's own shapes follow what was typed for the inputs.
  const exported = result.value?.state === "done" ? review.value?.mapping : null;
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
      {ports.value?.inputs.map((port, position) => (
        <div class="port" key={port.name}>
          <Name port={port} kind="input">
            <InputType port={port} />
          </Name>
          <Dims port={port} />
          <ChannelsFirst port={port} inFile={exported?.inputs[position]} />
        </div>
      )) ?? <Pending />}
      <Declared />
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
          <p class="hint">{describe(exported?.outputs[position] ?? port)}</p>
          <ChannelsFirst port={port} />
        </div>
      )) ?? <Pending />}
    </section>
  );
}

/** A comparison pairs the ports by itself. Only where it cannot does the user give them the file's names. */
export function ComparedPorts() {
  const hasNames = Object.keys(settings.value.rename).length > 0;
  if (!hasNames && !advises("Outputs") && !mayDeclare()) return null;
  const cards = (kind: "input" | "output", own: PortEntry[] | undefined) =>
    own?.map((port) => (
      <div class="port" key={port.name}>
        <Name port={port} kind={kind} />
      </div>
    )) ?? <Pending />;
  return (
    <section class="ports" aria-label="Inputs and outputs">
      <h2>
        Inputs <span class="hint">type the file's names</span>
      </h2>
      {cards("input", ports.value?.inputs)}
      <Declared />
      <h2>Outputs</h2>
      {cards("output", ports.value?.outputs)}
    </section>
  );
}

const mayDeclare = () => settings.value.declared.length > 0 || advises("Inputs");

/** For a model that does not describe its inputs. */
function Declared() {
  if (!mayDeclare()) return null;
  return (
    <Names
      label="Declare an input"
      hint="image=batch,28,28,1:float32"
      names={settings.value.declared}
      onChange={(declared) => change({ declared })}
    />
  );
}

function Pending() {
  return <p class="hint">{portsAreSettled.value ? "Not known" : "Reading the model…"}</p>;
}

export const nameFieldId = (kind: string, name: string) => `${kind}-${name.replace(/\s/g, "_")}`;

/** The port's type stands beside its name, unless `children` take that place. */
function Name({ port, kind, children }: { port: PortEntry; kind: string; children?: preact.ComponentChildren }) {
  const { rename } = settings.value;
  const text = entryOf(rename, port.name) ?? port.name;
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
      {children ?? <span class="hint">{port.dtype}</span>}
    </div>
  );
}

function otherTypes(own: string): string[] {
  if (own.startsWith("uint")) return ["uint8", "uint16"];
  return /^(b?float|int|bool)/.test(own) ? ["uint8", "int8", "uint16", "int16", "int32", "int64"] : [];
}

function InputType({ port }: { port: PortEntry }) {
  const { dtypes } = settings.value;
  const chosen = entryOf(dtypes, port.name) ?? port.dtype;
  const types = [...new Set([port.dtype, ...otherTypes(port.dtype), chosen])];
  if (types.length < 2) return <span class="hint">{port.dtype}</span>;
  return (
    <select
      class={`port-type ${chosen === port.dtype ? "" : "changed"}`}
      aria-label={`Type of ${port.name}`}
      title={`The type that the file takes. It is cast to ${port.dtype}`}
      value={chosen}
      onChange={(event) => change({ dtypes: { ...dtypes, [port.name]: event.currentTarget.value } })}
    >
      {types.map((type) => (
        <option key={type}>{type}</option>
      ))}
    </select>
  );
}

/** Only a batch of sequences, images or volumes has channels to move. An input's field keeps the model's layout. */
function ChannelsFirst({ port, inFile }: { port: PortEntry; inFile?: PortEntry }) {
  const { channels_first } = settings.value;
  const checked = channels_first.includes(port.name);
  const rank = port.shape?.length ?? 0;
  if (!checked && (rank < 3 || rank > 5)) return null;
  const others = channels_first.filter((name) => name !== port.name);
  return (
    <label class={`check port-layout ${checked ? "edited" : ""}`}>
      <input
        type="checkbox"
        aria-label={`Channels first for ${port.name}`}
        checked={checked}
        onChange={() => change({ channels_first: checked ? others : [...others, port.name] })}
      />
      Channels first
      {checked && inFile && <span class="clipped">{formatDims(inFile.shape)}</span>}
    </label>
  );
}

function Dims({ port }: { port: PortEntry }) {
  const id = useId();
  const { shapes } = settings.value;
  const own = formatDims(port.shape);
  const text = entryOf(shapes, port.name) ?? own;
  const check = async (typed: string) => {
    const { dims } = await api.dims(port.name, typed);
    if (port.shape && dims.length !== port.shape.length)
      throw new Error(`Give ${counted(port.shape.length, "dimension")}, such as ${own}.`);
  };
  const error = useTypingFault(text === own ? "" : text.trim(), check, [port.name, own]);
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
