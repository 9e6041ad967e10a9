// Reads the tables of an answer and the cells of their rows.

import { sum } from "../base/collections";
import type { Answer, ColumnSpec, Row, Unit } from "./types";

const NO_ROWS: Row[] = [];

/** A missing table is always the same empty list, so that hooks see no change. */
export const rowsOf = (answer: Answer | undefined, table: string) =>
  answer?.tables[table] ?? NO_ROWS;

export function numOrNull(row: Row | undefined, column: string): number | null {
  const value = row?.[column];
  return typeof value === "number" ? value : null;
}

/** Zero if the value is unknown. Use `numOrNull` where the user must see the difference. */
export const num = (row: Row | undefined, column: string) => numOrNull(row, column) ?? 0;

export const text = (row: Row | undefined, column: string) => String(row?.[column] ?? "");

export const sumOf = (rows: readonly Row[], column: string) =>
  sum(rows.map((row) => num(row, column)));

export function distinct(rows: readonly Row[], column: string): string[] {
  return [...new Set(rows.map((row) => text(row, column)))];
}

/** Describes a column that the server did not declare. */
export function plainColumn(name: string, unit: Unit = "text"): ColumnSpec {
  return { name, unit, meaning: null, detail: false };
}
