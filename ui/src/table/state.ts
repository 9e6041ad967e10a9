// Which rows and columns a table shows. Its choices are in the address, under the table's id.

import { useMemo, useState } from "preact/hooks";
import { plainColumn } from "../api/rows";
import type { Cell, ColumnSpec, Row, Unit } from "../api/types";
import { collator, formatCell } from "../base/format";
import { type Patch, setParams, useParams } from "../routing/route";

/** The columns that the rows have, each with its declaration if there is one. */
function columnsOf(declared: readonly ColumnSpec[], rows: readonly Row[]): ColumnSpec[] {
  return Object.keys(rows[0] ?? {}).map(
    (name) =>
      declared.find((column) => column.name === name) ??
      plainColumn(name, rows.some((row) => typeof row[name] === "number") ? "number" : "text"),
  );
}

/** Unknown values sort last in both directions. */
function compare(a: Cell | undefined, b: Cell | undefined, sign: number): number {
  if (a == null || b == null) return Number(a == null) - Number(b == null);
  return sign * (typeof a === "string" ? collator.compare(a, String(b)) : Number(a) - Number(b));
}

/** A number matches as it is shown, and from its start. One or two digits must be all of it. */
function matches(cell: Cell | undefined, unit: Unit, word: string): boolean {
  if (typeof cell !== "number")
    return String(cell ?? "")
      .toLowerCase()
      .includes(word);
  const shown = unit === "text" ? String(cell) : formatCell(cell, unit);
  const wanted = word.replaceAll(",", "");
  const parts = shown.toLowerCase().replaceAll(",", "").split(" ");
  return parts.some((part) => (wanted.length > 2 ? part.startsWith(wanted) : part === wanted));
}

export function useTableState(
  id: string,
  declared: readonly ColumnSpec[] | undefined,
  rows: readonly Row[],
  preferred?: readonly string[],
  verbatim = false,
) {
  const params = useParams();
  const [filter = "", sort = "", chosen, page] = ["find", "sort", "columns", "page"].map(
    (name) => params[`${id}.${name}`],
  );
  const descending = sort.startsWith("-");
  const sortedBy = descending ? sort.slice(1) : sort;

  const columns = useMemo(
    () => (verbatim && declared) || columnsOf(declared ?? [], rows),
    [declared, rows],
  );
  const nonEmpty = useMemo(
    () => columns.filter((column) => verbatim || rows.some((row) => row[column.name] != null)),
    [columns],
  );
  const names = chosen?.split(",").map((name) => name.replaceAll("%2C", ",")) ?? preferred;
  const shown = names
    ? names.flatMap((name) => (chosen ? columns : nonEmpty).filter((c) => c.name === name))
    : nonEmpty.filter((column) => !column.detail);

  const matchingRows = useMemo(() => {
    const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
    const searched = columns.filter((c) => shown.includes(c) || (c.unit === "text" && !c.detail));
    const matching = rows.filter((row) =>
      words.every((word) =>
        searched.some(({ name, unit }) => matches(row[name], verbatim ? "text" : unit, word)),
      ),
    );
    const sign = descending ? -1 : 1;
    return sortedBy ? matching.sort((a, b) => compare(a[sortedBy], b[sortedBy], sign)) : matching;
  }, [rows, filter, sort, chosen]);

  const set = (patch: Patch) =>
    setParams(Object.fromEntries(Object.entries(patch).map(([k, v]) => [`${id}.${k}`, v])));
  return {
    columns,
    shown,
    matchingRows,
    filter,
    sortedBy,
    descending,
    page: Number(page) || null,
    set,
  };
}

/** A refresh makes new rows, so the opened one is found again by its path or its first cell. */
export function useOpenedRow(rows: readonly Row[]) {
  const [place, setPlace] = useState<{ key?: Cell; nth: number }>();
  const keyOf = (row: Row) => row.path ?? Object.values(row)[0];
  const alike = (key?: Cell) => rows.filter((row) => keyOf(row) === key);
  const opened = place && alike(place.key)[place.nth];
  const toggle = (row: Row) =>
    setPlace(row === opened ? undefined : { key: keyOf(row), nth: alike(keyOf(row)).indexOf(row) });
  return [opened, toggle] as const;
}

export type TableState = ReturnType<typeof useTableState>;
