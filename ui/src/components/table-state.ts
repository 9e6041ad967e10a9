// Which rows and columns a table shows. Its choices are in the address, under the table's id.

import { useMemo } from "preact/hooks";
import { type Patch, setParams, useParams } from "../lib/route";
import type { Cell, ColumnSpec, Row, TableSpec } from "../lib/types";

const collator = new Intl.Collator("en", { numeric: true });

/** Those that were declared, and any others that the rows have. */
function columnsOf(spec: TableSpec | undefined, rows: readonly Row[]): ColumnSpec[] {
  return Object.keys(rows[0] ?? {}).map(
    (name) =>
      spec?.columns.find((column) => column.name === name) ?? {
        name,
        unit: rows.some((row) => typeof row[name] === "number") ? "number" : "text",
        meaning: null,
        detail: false,
      },
  );
}

/** Unknown goes last either way. */
function compare(a: Cell | undefined, b: Cell | undefined, sign: number): number {
  if (a == null || b == null) return Number(a == null) - Number(b == null);
  return sign * (typeof a === "string" ? collator.compare(a, String(b)) : Number(a) - Number(b));
}

export function useTableState(
  id: string,
  spec: TableSpec | undefined,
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
    () => (verbatim && spec ? spec.columns : columnsOf(spec, rows)),
    [spec, rows],
  );
  const filled = useMemo(
    () => columns.filter((column) => verbatim || rows.some((row) => row[column.name] != null)),
    [columns],
  );
  const names = chosen?.split(",").map((name) => name.replaceAll("%2C", ",")) ?? preferred;
  const shown = names
    ? names.flatMap((name) => (chosen ? columns : filled).filter((c) => c.name === name))
    : filled.filter((column) => !column.detail);

  const kept = useMemo(() => {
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
  return { columns, shown, kept, filter, sortedBy, descending, page: Number(page) || null, set };
}

export type TableState = ReturnType<typeof useTableState>;
