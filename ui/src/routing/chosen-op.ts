// The op that the user chose is kept in the address, and every page highlights it.

import { text } from "../api/rows";
import type { Row } from "../api/types";
import { type Params, type Patch, pick } from "./route";

export const OP_PARAMS = ["op", "program", "program_id", "scope"];
export const NO_OP: Patch = pick({}, OP_PARAMS);

export function opNameOf(row: Row): string {
  return text(row, "op") || text(row, "instruction");
}

/** Ops can share a name, so XLA's are also identified by program, and a framework's by scope. */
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
