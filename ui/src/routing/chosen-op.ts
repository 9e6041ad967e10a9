// The op that the user chose is kept in the address, and every page highlights it.

import { text } from "../api/rows";
import type { Row } from "../api/types";
import { type Params, type Patch, pick } from "./route";

/** The parameters of an op's key, each with its column. One that is not set narrows nothing. */
const COLUMNS = { program: "program", program_id: "program_id", scope: "scope", line: "source" };
/** As a parameter's value, it asks for an op that has no such thing. */
const ABSENT = "(none)";

export const OP_PARAMS = ["op", ...Object.keys(COLUMNS)];
export const NO_OP: Patch = pick({}, OP_PARAMS);

export function opNameOf(row: Row): string {
  return text(row, "op") || text(row, "instruction");
}

/** XLA's ops have names of their own within a program. A framework's differ by scope and source. */
export function chooseOp(row: Row): Patch {
  const program = { program: text(row, "program"), program_id: text(row, "program_id") };
  // A row of the top ops stands for the op's copies in all layers, and has * for their numbers.
  const folded = "short_name" in row && text(row, "scope").includes("*");
  if (program.program && !folded) return { ...NO_OP, op: opNameOf(row), ...program };
  const isWholeKey = "program" in row && "scope" in row && "source" in row;
  const part = (column: string) => text(row, column) || (isWholeKey ? ABSENT : null);
  const op = program.program ? opNameOf(row).replace(/[\d._]*$/, "*") : opNameOf(row);
  return { op, ...program, scope: part("scope"), line: part("source") };
}

function fits(wanted: string, own: string): boolean {
  if (wanted === own || !wanted.includes("*")) return wanted === own;
  const parts = wanted.split("*").map((part) => part.replace(/\W/g, "\\$&"));
  return new RegExp(`^${parts.join("[\\d._]*")}$`).test(own);
}

export function isChosenOp(row: Row, params: Params): boolean {
  const agrees = ([name, column]: [string, string]) =>
    !params[name] ||
    !(column in row) ||
    // Hosts can disagree on a program's id, which tables then leave out.
    (column === "program_id" && row[column] === null) ||
    fits(params[name], text(row, column) || ABSENT);
  return !!params.op && fits(params.op, opNameOf(row)) && Object.entries(COLUMNS).every(agrees);
}
