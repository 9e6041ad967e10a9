// Which rows and columns a table shows. Its choices are in the address, under the table's id.

import { useMemo } from "preact/hooks";
import { plainColumn } from "../api/rows";
import type { Cell, ColumnSpec, Row } from "../api/types";
import { collator } from "../base/format";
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
    const matching = rows.filter((row) => {
      if (words.length === 0) return true;
      const cells = columns.filter(
        (c) => (c.unit === "text" || c.name === "step") && (!c.detail || shown.includes(c)),
      );
      const all = cells
        .map((c) => row[c.name] ?? "")
        .join("\n")
        .toLowerCase();
      return words.every((word) => all.includes(word));
    });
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

export type TableState = ReturnType<typeof useTableState>;
