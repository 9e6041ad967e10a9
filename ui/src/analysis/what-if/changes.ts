// The changes to replay are the repeated parameters `scale` and `fix` of the address.

import { linkHere, useRepeated } from "../../routing/route";

export interface Change {
  /** "fix", or the kind of a selector, such as "kernel". */
  kind: string;
  /** A finding's code, a glob or a class. */
  target: string;
  factor: string;
}

/** Splits any text, so that a faulty change in a link can be mended in its fields. */
export function parseChange(option: string, value: string): Change {
  if (option === "fix") return { kind: "fix", target: value, factor: "" };
  const [, kind = "", target = "", factor = ""] =
    /^(?:([^:]*):)?(.*?)(?:=([^=]*))?$/s.exec(value) ?? [];
  return { kind, target, factor };
}

export const valueOf = ({ kind, target, factor }: Change) =>
  kind === "fix" ? target : `${kind}:${target}=${factor}`;

export const hasChange = (changes: readonly Change[], change: Change) =>
  changes.some((other) => valueOf(other) === valueOf(change));

export function optionsOf(changes: readonly Change[]) {
  return {
    fix: changes.filter(({ kind }) => kind === "fix").map(valueOf),
    scale: changes.filter(({ kind }) => kind !== "fix").map(valueOf),
  };
}

export const linkToChanges = (changes: readonly Change[]) => linkHere(optionsOf(changes));

export function useChanges(): Change[] {
  const repeated = useRepeated();
  return ["fix", "scale"].flatMap((option) =>
    (repeated[option] ?? []).map((value) => parseChange(option, value)),
  );
}
