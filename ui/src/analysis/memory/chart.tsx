import { num } from "../../api/rows";
import type { Row } from "../../api/types";
import { maxBy, maxOf } from "../../base/collections";
import { formatBytes, withoutZeros } from "../../base/format";
import { type Axis, Plot, type PlotSpec } from "../../charts/plot";

/** Draws the column `bytes` over the column `along`, and marks the peak. */
export function MemoryChart(props: {
  points: readonly Row[];
  along: string;
  xAxis: Omit<Axis, "range">;
  capacity: number | null;
  titleOfPoint: (point?: Row) => string;
  onClick?: (point?: Row) => void;
}) {
  const { points, along, capacity } = props;
  const peak = maxBy(points, (point) => num(point, "bytes"));
  const peakBytes = num(peak, "bytes");
  // A capacity far above the peak would flatten the curve, so it is left out.
  const limit = capacity !== null && capacity < 2.5 * peakBytes ? capacity : 0;
  const curve = {
    x: points.map((point) => num(point, along)),
    y: points.map((point) => num(point, "bytes")),
    color: "var(--compute)",
  };
  const spec: PlotSpec = {
    height: 250,
    margin: [22, 28],
    x: { ...props.xAxis, range: [0, maxOf(curve.x) || 1], spacing: 100 },
    y: {
      range: [0, 1.05 * Math.max(peakBytes, limit, 1)],
      ticks: "binary",
      format: (bytes) => withoutZeros(formatBytes(bytes)),
      spacing: 32,
    },
    series: [
      { ...curve, shape: "area", opacity: 0.14 },
      { ...curve, shape: "stairs" },
    ],
    tipAt: ([i]) => ({
      title: props.titleOfPoint(points[i ?? 0]),
      lines: [["In use", formatBytes(num(points[i ?? 0], "bytes"))]],
    }),
    onClick: (i) => props.onClick?.(points[i]),
  };
  return (
    <Plot label="Memory in use" spec={spec}>
      {({ x, y, width }) => (
        <>
          {limit > 0 && (
            <g transform={`translate(0 ${y(limit)})`}>
              <line class="limit" x2={width} />
              <text class="chart-note" x={4} y={-5}>
                Capacity {formatBytes(limit)}
              </text>
            </g>
          )}
          <g transform={`translate(${x(num(peak, along))} ${y(peakBytes)})`}>
            <circle class="peak" r={4.5} />
            <text
              class="chart-note"
              y={-9}
              text-anchor={x(num(peak, along)) > width - 90 ? "end" : "start"}
            >
              Peak {formatBytes(peakBytes)}
            </text>
          </g>
        </>
      )}
    </Plot>
  );
}
