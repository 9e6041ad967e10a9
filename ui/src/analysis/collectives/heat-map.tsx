import { useMemo } from "preact/hooks";
import { num, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { clamp, groupBy, maxBy, maxOf } from "../../base/collections";
import { formatMs } from "../../base/format";
import { useSize } from "../../base/hooks";
import { linkToStep } from "../../timeline/links";
import { withTip } from "../../widgets/tooltip";

const LABEL_WIDTH = 130;
const MAX_CELLS = 12_000;

const shade = (share: number) =>
  `color-mix(in oklab, var(--communication) ${4 + 96 * share}%, var(--surface))`;

const label = (words: string, x: number, y: number, anchor: string, style = "chart-note") => (
  <text class={style} x={x} y={y} text-anchor={anchor}>
    {words}
  </text>
);

const rowLabel = (name: string, y: number) =>
  label(name.length > 18 ? `…${name.slice(-17)}` : name, LABEL_WIDTH - 10, y, "end");

/** A grid with a row for each host or device and a column for each step, shaded by one time. */
export function HeatMap(props: {
  steps: readonly Row[];
  by: "host" | "device";
  column: string;
  label: string;
}) {
  const { steps, by, column } = props;
  const { ref, width } = useSize();
  const lines = useMemo(() => [...groupBy(steps, (row) => text(row, by))], [steps, by]);
  const numbers = useMemo(
    () => [...new Set(steps.map((row) => num(row, "step")))].sort((a, b) => a - b),
    [steps],
  );
  const room = Math.max(100, width - LABEL_WIDTH);
  const perCell = Math.ceil(numbers.length / clamp(MAX_CELLS / lines.length, 1, room / 5));
  const cellOf = new Map(numbers.map((number, i) => [number, Math.floor(i / perCell)]));
  const cellWidth = Math.min(240, room / Math.ceil(numbers.length / perCell));
  const cellHeight = clamp(480 / lines.length, 5, 30);
  const steady = steps.filter((row) => row.phase === "steady");
  const highest = maxOf((steady.length > 0 ? steady : steps).map((row) => num(row, column)));

  const setsScale = (row: Row) => row.phase === "steady" || steady.length === 0;

  const cell = (rows: Row[], x: number, y: number) => {
    const candidates = rows.some(setsScale) ? rows.filter(setsScale) : rows;
    const row = maxBy(candidates, (row) => num(row, column));
    const value = num(row, column);
    const share = highest > 0 ? Math.min(1, value / highest) : 0;
    const ink = setsScale(row) && share > 0.82 ? "heat strong" : "heat";
    const title = `${text(row, by)}, step ${text(row, "step")}`;
    return (
      <a
        href={linkToStep(row)}
        tabindex={steps.length > 40 ? -1 : 0}
        aria-label={title}
        {...withTip(() => ({
          title,
          lines: [
            [props.label, formatMs(value)],
            ["Phase", text(row, "phase")],
          ],
        }))}
      >
        <rect
          x={x}
          y={y}
          width={cellWidth - 1}
          height={cellHeight - 1}
          rx={cellWidth > 12 ? 3 : 0}
          style={{ fill: setsScale(row) ? shade(share) : "var(--surface-3)" }}
        />
        {cellWidth > 56 &&
          cellHeight > 18 &&
          label(formatMs(value), x + cellWidth / 2, y + cellHeight / 2 + 3.5, "middle", ink)}
      </a>
    );
  };
  const perLabel = perCell * Math.ceil(48 / cellWidth);
  const bottom = lines.length * cellHeight;
  return (
    <div ref={ref} class="heat-map">
      <svg width={width} height={bottom + 22} aria-label={`${props.label} by ${by} and step`}>
        {lines.map(([name, rows], line) => (
          <g>
            {line % Math.ceil(14 / cellHeight) === 0 &&
              rowLabel(name, (line + 0.5) * cellHeight + 4)}
            {[...groupBy(rows, (row) => cellOf.get(num(row, "step")) ?? 0)].map(([i, members]) =>
              cell(members, LABEL_WIDTH + i * cellWidth, line * cellHeight),
            )}
          </g>
        ))}
        {rowLabel("Step", bottom + 15)}
        {numbers.map((number, i) => {
          const x = LABEL_WIDTH + (i / perCell + 0.5) * cellWidth;
          return i % perLabel === 0 && label(String(number), x, bottom + 15, "middle");
        })}
      </svg>
      <div class="note legend">
        <span>
          0
          <i
            class="ramp"
            style={{ background: `linear-gradient(to right, ${shade(0)}, ${shade(1)})` }}
          />
          {formatMs(highest)}
        </span>
        {!steps.every(setsScale) && (
          <span>
            <i class="swatch" style={{ background: "var(--surface-3)" }} />
            Warm-up or partial
          </span>
        )}
        {perCell > 1 && <span>Each cell is the largest of {perCell} steps.</span>}
      </div>
    </div>
  );
}
