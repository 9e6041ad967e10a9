// The chosen op, which every page shows in its own way.

import { type Params, type Patch, pick } from "./route";
import { text } from "./rows";
import type { Row } from "./types";

export const OP_PARAMS = ["op", "program", "program_id", "scope"];
export const NO_OP: Patch = pick({}, OP_PARAMS);

export function opNameOf(row: Row): string {
  return text(row, "op") || text(row, "instruction");
}

/** A program tells apart XLA's ops of one name, and a scope does so for a framework's. */
export function chooseOp(row: Row): Patch {
  const program = text(row, "program");
  return {
    op: opNameOf(row),
    program,
    program_id: text(row, "program_id"),
    scope: program ? null : text(row, "scope"),
  };
}

export function isChosenOp(row: Row, params: Params): boolean {
  const agrees = (name: string) => !params[name] || !(name in row) || row[name] === params[name];
  return (
    !!params.op &&
    opNameOf(row) === params.op &&
    agrees("program") &&
    agrees("scope") &&
    (agrees("program_id") || row.program_id === null)
  );
}
