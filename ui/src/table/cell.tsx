import type { ColumnSpec, Row } from "../api/types";
import { clamp } from "../base/collections";
import { formatCell, formatMs, shortSource, signed, UNKNOWN } from "../base/format";
import { chooseOp, opNameOf } from "../routing/chosen-op";
import { linkHere } from "../routing/route";

export function isNumeric(column: ColumnSpec): boolean {
  return column.unit !== "text" && column.unit !== "flag";
}

export const alignment = (column: ColumnSpec) => (isNumeric(column) ? "number" : "");

function Meter({ fraction, children }: { fraction: number; children: string }) {
  return (
    <span class="meter">
      {children}
      <i>
        <i style={{ width: `${clamp(fraction, 0, 1) * 100}%` }} />
      </i>
    </span>
  );
}

export function CellContent(props: { row: Row; column: ColumnSpec; linksOps: boolean }) {
  const { row, column } = props;
  const value = row[column.name];
  if (value == null) return <span class="muted">{UNKNOWN}</span>;
  const shown = column.name === "step" ? String(value) : formatCell(value, column.unit);
  if (typeof value === "number") {
    if (column.name === "change_ms" && value !== 0)
      return <span class={value > 0 ? "worse" : "better"}>{signed(value, formatMs)}</span>;
    if (/(^|_)share$|^efficiency$|^busy_fraction$/.test(column.name))
      return <Meter fraction={value}>{shown}</Meter>;
    return <span title={String(value)}>{shown}</span>;
  }
  const namesOp = column.name === "op" || column.name === "instruction";
  if (props.linksOps && namesOp && !opNameOf(row).startsWith("(")) {
    return (
      <a class="clip" title={shown} href={linkHere(chooseOp(row))}>
        {row.short_name ?? shown}
      </a>
    );
  }
  if (column.name === "outcome" && value === "unsure") return <b class="doubt">{shown}</b>;
  // Scopes differ most at their ends, so a long one is cut at its start.
  if (column.name === "scope")
    return (
      <span class="clip tail" title={shown}>
        <bdi>{shown}</bdi>
      </span>
    );
  return (
    <span class="clip" title={shown}>
      {column.name === "source" ? shortSource(shown) : shown}
    </span>
  );
}
