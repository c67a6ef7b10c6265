import {
  describeLayout,
  formatError,
  formatShape,
  formatShare,
  formatTime,
  nameWithin,
  onnxShape,
  whole,
} from "../../model/format";
import { type Index, type Item, makerId, nodeId } from "../../model/items";
import { counterparts, holdsScopes } from "../../model/links";
import { MEASURES } from "../../model/measures";
import type { NodeEntry, OpEntry, ScopeOutput, VariableEntry } from "../../protocol";
import { Code } from "../Code";
import { explainFate, ItemLink } from "../marks";
import { Checked, Fact, FactList, Tensor } from "./facts";

interface Props {
  item: Item;
  index: Index;
}

export function ItemFacts({ item, index }: Props) {
  const why = item.fate ? explainFate(item) : item.scope?.reason;
  return (
    <dl class="facts">
      {item.op?.unsupported !== undefined && (
        <Fact label="Refused">
          <span class="error prose">{item.op.unsupported}</span>
        </Fact>
      )}
      {why && item.fate !== "converted" && (
        <Fact label="Why">
          <span class="prose">{why}</span>
        </Fact>
      )}
      {item.kind === "scope" && <ScopeOutputs item={item} index={index} />}
      {item.op && <OpFacts op={item.op} item={item} index={index} />}
      {item.node && <NodeFacts node={item.node} index={index} />}
      <Measured item={item} index={index} />
      <FactList label={item.side === "tf" ? "Nodes" : "From ops"} of={counterparts(item)} layout="inline-list">
        {(other) => <ItemLink item={other} within={holdsScopes(item) ? item.name : ""} />}
      </FactList>
      {item.kind === "scope" && <Variables item={item} index={index} />}
      <FactList label="Naming" of={item.findings}>
        {({ message, code }) => (
          <>
            <p class="prose">{message}</p>
            <Code text={code} what="the line" />
          </>
        )}
      </FactList>
    </dl>
  );
}

function Measured({ item, index }: Props) {
  const [added, time, total] = [MEASURES.added.of(item), MEASURES.time.of(item), index.mapping.profile?.time_us];
  return (
    <>
      {item.scope?.precision && (
        <Fact label="Precision">
          {item.scope.precision}
          {item.scope.precision_reason && <span class="muted prose"> · {item.scope.precision_reason}</span>}
        </Fact>
      )}
      {added !== undefined && (
        <Fact label="Adds">
          {formatError(added)} <span class="muted">of error, apart from what it inherits</span>
        </Fact>
      )}
      {time !== undefined && (
        <Fact label="Time">
          {formatTime(time)} {total ? <span class="muted">{formatShare(time / total)} of a run</span> : null}
        </Fact>
      )}
    </>
  );
}

function ScopeOutputs({ item, index }: Props) {
  const outputs = item.scope?.outputs ?? [];
  const converted = index.mapping.nodes.length > 0;
  const [only] = outputs;
  if (only && outputs.length === 1 && only.onnx !== null) {
    return (
      <>
        <Fact label="Output">
          <Output output={only} converted />
        </Fact>
        <Fact label="Layout">{describeLayout(only.perm)}</Fact>
        {only.check && (
          <Fact label="Check">
            <Checked check={only.check} />
          </Fact>
        )}
      </>
    );
  }
  return (
    <FactList label={outputs.length === 1 ? "Output" : "Outputs"} of={outputs}>
      {(output) => (
        <>
          <Output output={output} converted={converted} />
          {output.perm && <p>{describeLayout(output.perm)}</p>}
          {(output.onnx ?? output.counterpart) !== undefined && output.check && (
            <p>
              <Checked check={output.check} />
            </p>
          )}
        </>
      )}
    </FactList>
  );
}

function Output({ output, converted }: { output: ScopeOutput; converted: boolean }) {
  const { onnx, counterpart, dtype, shape, perm } = output;
  return (
    <>
      <Tensor name={onnx ?? undefined} dtype={dtype} shape={onnx === null ? shape : onnxShape(shape, perm)} />
      {onnx === null && converted && (
        <p>
          No ONNX tensor holds this value.
          {counterpart && (
            <>
              {" "}
              In its place stands <code class="name">{counterpart}</code>.
            </>
          )}
        </p>
      )}
    </>
  );
}

function Variables({ item, index }: Props) {
  const within = ({ scope }: VariableEntry) => scope === item.name || scope.startsWith(`${item.name}/`);
  return (
    <>
      <FactList label="Variables" of={index.mapping.variables.filter(within)} layout="table">
        {({ name, dtype, shape, initializers }) => (
          <>
            <code class="name" title={name}>
              {nameWithin(name, item.name)}
            </code>
            <span class="muted" title={dtype}>
              {formatShape(shape)}
            </span>
            <span class="initializers" title="The initializers that hold it, or were computed from it">
              {initializers.map((initializer) => (
                <code key={initializer} class="name">
                  {initializer}
                </code>
              ))}
            </span>
          </>
        )}
      </FactList>
      {Boolean(item.scope?.parameters) && <Fact label="Parameters">{whole(item.scope?.parameters ?? 0)}</Fact>}
    </>
  );
}

function OpFacts({ op, item, index }: Props & { op: OpEntry }) {
  const sourceOf = (tensor: string) =>
    index.mapping.inputs.find((port) => port.tensor === tensor)?.name ?? index.byId.get(makerId(tensor)) ?? tensor;
  return (
    <>
      {op.dtype && (
        <Fact label="Output">
          <Tensor dtype={op.dtype} shape={op.shape} />
        </Fact>
      )}
      {item.check && (
        <Fact label="Check">
          <Checked check={item.check} />
        </Fact>
      )}
      <FactList label="Reads" of={op.inputs.map(sourceOf)} layout="inline-list">
        {(source) => (typeof source === "string" ? <code class="name">{source}</code> : <ItemLink item={source} />)}
      </FactList>
    </>
  );
}

function NodeFacts({ node, index }: { node: NodeEntry; index: Index }) {
  const holder = node.parent === undefined ? undefined : index.byId.get(nodeId(node.parent));
  return (
    <>
      {node.original_name && (
        <Fact label="Was named">
          <code class="name">{node.original_name}</code>
        </Fact>
      )}
      <FactList label="Reads" of={node.inputs.filter(Boolean)} layout="inline-list">
        {(name) => <code class="name">{name}</code>}
      </FactList>
      <FactList label="Writes" of={node.outputs.filter(Boolean)}>
        {(name) => (name === node.outputs[0] ? <Tensor {...node} name={name} /> : <Tensor name={name} />)}
      </FactList>
      {Object.entries(node.perms ?? {})
        .slice(0, 1)
        .map(([name, perm]) => (
          <Fact key={name} label="Layout">
            {describeLayout(perm)}
          </Fact>
        ))}
      {holder && (
        <Fact label="Inside">
          <ItemLink item={holder} />
        </Fact>
      )}
    </>
  );
}
