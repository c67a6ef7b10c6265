/**
 * The list of signatures. It has two sources: the run's files name its graphs and a SavedModel's signatures, and the
 * worker finds the *inner* ones, such as a Keras model's methods or the functions of a trace.
 */

import { NO_EDITS } from "../../model/settings";
import type { JobStatus, RunDetails } from "../../protocol";
import { ports, preview } from "../../state/preview";
import { change, offerOf } from "../../state/runs";
import { Select } from "./fields";

export function Signature({ run }: { run: RunDetails }) {
  const offer = openOffer(run);
  const inner = innerSignatures(run, offer);
  const chosen = inner.find((name) => name === ports.value?.source.signature) ?? run.signature;
  const known = new Set([...inner, ...run.signatures.filter((name) => !givesWay(name, run, inner))]);
  const names = chosen ? [...known.add(chosen)] : [...known];
  // A link may name a signature that the run does not have.
  const isUnknown = chosen !== null && !inner.includes(chosen) && !run.signatures.includes(chosen);
  if (names.length < 2 && !isUnknown) return null;
  return (
    <Select
      label="Signature"
      warning={offer?.error}
      value={chosen ?? ""}
      shown={chosen ?? undefined}
      onChange={(name) => change({ signature: name || null, ...NO_EDITS })}
    >
      {(isUnknown || chosen === null) && <option value="">Default</option>}
      {names.map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </Select>
  );
}

/** The job that asked for a signature, as long as one of its candidates is the chosen one. */
function openOffer(run: RunDetails): JobStatus | null {
  const offer = offerOf("signature", run);
  return offer?.choice?.candidates.includes(run.signature ?? "") ? offer : null;
}

function innerSignatures(run: RunDetails, offer: JobStatus | null): string[] {
  const source = ports.value?.source;
  if (source?.signatures) return source.signatures;
  if (offer?.choice) return offer.choice.candidates.map(String);
  // The list stays while the next preview is on its way, or is refused, as for a method whose inputs are not declared.
  const last = preview.latest.value;
  if (source || last?.question.run !== run.id) return [];
  const earlier = last.value.review.mapping.source.signatures ?? [];
  return earlier.includes(run.signature ?? "") ? earlier : [];
}

/** A graph that holds several functions gives way to them: `step` to `step:encoder` and `step:decoder`. */
function givesWay(graph: string, run: RunDetails, inner: string[]): boolean {
  if (run.signatures.length === 1) return inner.length > 0;
  return inner.some((name) => name.startsWith(`${graph}:`));
}
