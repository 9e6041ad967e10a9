import type { Answer, Row } from "./types";

const NO_ROWS: Row[] = [];

export function rowsOf(answer: Answer, table: string): Row[] {
  return answer.tables[table] ?? NO_ROWS;
}

/** Null if it is unknown. */
export function known(row: Row | undefined, column: string): number | null {
  const value = row?.[column];
  return typeof value === "number" ? value : null;
}

/** For drawing, where unknown takes no room. */
export function amount(row: Row | undefined, column: string): number {
  return known(row, column) ?? 0;
}

export function text(row: Row | undefined, column: string): string {
  return String(row?.[column] ?? "");
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function most(values: readonly number[], otherwise = 0): number {
  return values.length === 0 ? otherwise : values.reduce((a, b) => Math.max(a, b));
}

export function least(values: readonly number[], otherwise = 0): number {
  return values.length === 0 ? otherwise : values.reduce((a, b) => Math.min(a, b));
}

export function distinct(rows: readonly Row[], column: string): string[] {
  return [...new Set(rows.map((row) => text(row, column)))];
}

export function groupBy<T, K>(items: readonly T[], keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}
