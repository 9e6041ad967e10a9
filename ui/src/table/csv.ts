import type { Cell, ColumnSpec, Row } from "../api/types";

function field(value: Cell | undefined): string {
  if (typeof value !== "string") return String(value ?? "");
  // A spreadsheet would run a name that starts like a formula.
  const safe = /^[=+\-@\t\r]/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

export function downloadCsv(
  name: string,
  specs: readonly ColumnSpec[],
  rows: readonly Row[],
): void {
  const columns = specs.map((spec) => spec.name);
  const lines = [columns.map(field), ...rows.map((row) => columns.map((key) => field(row[key])))];
  const blob = new Blob(
    lines.map((cells) => `${cells.join(",")}\n`),
    { type: "text/csv" },
  );
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = `${name}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
