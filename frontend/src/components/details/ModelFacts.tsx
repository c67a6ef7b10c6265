import { counted, FATES, formatShape, formatTime, whole } from "../../model/format";
import type { Index } from "../../model/items";
import type { Fate, PortEntry } from "../../protocol";
import { Fact, FactList, Tensor } from "./facts";

function Port({ port }: { port: PortEntry }) {
  const isOtherName = port.paired_with !== undefined && port.paired_with !== port.name;
  return (
    <>
      <Tensor {...port} />
      {port.perm && <span class="muted"> · {port.paired_with ? "transposed" : "channels first"}</span>}
      {port.own_dtype && <span class="muted"> · cast to {port.own_dtype}</span>}
      {isOtherName && (
        <span class="muted">
          {" "}
          · the model's <code class="name">{port.paired_with}</code>
        </span>
      )}
    </>
  );
}

export function ModelFacts({ index }: { index: Index }) {
  const { inputs, outputs, source, opset, optimized, ops, nodes, variables, comparison, profile, metadata } =
    index.mapping;
  const parameters = variables.reduce(
    (sum, { shape }) => sum + (shape ?? []).reduce<number>((a, b) => a * Number(b), 1),
    0,
  );
  return (
    <>
      <dl class="facts">
        <FactList label="Inputs" of={inputs}>
          {(port) => <Port port={port} />}
        </FactList>
        <FactList label="Outputs" of={outputs}>
          {(port) => <Port port={port} />}
        </FactList>
        {parameters > 0 && (
          <Fact label="Parameters">
            {whole(parameters)} <span class="muted">in {counted(variables.length, "variable")}</span>
          </Fact>
        )}
        {source.checkpoint && (
          <Fact label="Weights">
            <span class="name">{source.checkpoint}</span>
          </Fact>
        )}
        {source.signature && (
          <Fact label="Signature">
            <span class="name">{source.signature}</span>
          </Fact>
        )}
        <FactList label="Metadata" of={Object.entries(metadata ?? {})}>
          {([key, text]) => <span class="name">{`${key}=${text}`}</span>}
        </FactList>
        {profile && (
          <Fact label="Time">
            {formatTime(profile.time_us)}{" "}
            <span class="muted">
              for one run on {Object.values(profile.inputs).map(formatShape).join(" and ") || "no input"}
            </span>
          </Fact>
        )}
        {comparison && (
          <Fact label="Mapping">
            <span class="prose">
              Inferred from values: both ran on the same inputs, and their tensors were matched.
            </span>
          </Fact>
        )}
        {nodes.length > 0 && opset && (
          <Fact label="Opset">{optimized === false ? `${opset}, not optimized` : opset}</Fact>
        )}
      </dl>
      {nodes.length > 0 ? (
        <div class="legend">
          <h3>What became of {counted(ops.length, "op")}</h3>
          {(Object.keys(FATES) as Fate[]).map((fate) => (
            <p key={fate}>
              <b>{whole(ops.filter((op) => op.fate === fate).length)}</b>
              <span>
                <span class={`fate ${fate}`}>{fate}</span>
              </span>
              <span class="muted">{FATES[fate]}</span>
            </p>
          ))}
        </div>
      ) : (
        <p class="muted">Select a scope to see its output and its variables.</p>
      )}
    </>
  );
}
