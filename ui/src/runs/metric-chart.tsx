import { useMemo } from "preact/hooks";
import { clamp, maxOf, minOf } from "../base/collections";
import { formatCount } from "../base/format";
import {
  type Axis,
  logAxis,
  Plot,
  type PlotArea,
  type PlotSpec,
  type Series,
} from "../charts/plot";
import { go, linkHere, useParams } from "../routing/route";
import { type TipLine, withTip } from "../widgets/tooltip";
import { runColor } from "./links";
import { formatMetric, isInBytes, type Metric } from "./series";

export interface Point {
  x: number;
  /** A value that is not finite is text, such as "NaN". */
  value: number | string;
  step: number | null;
  /** Why averages leave the point out. */
  flag?: "profiled" | "warm-up";
}

export interface Line {
  name: string;
  color: string;
  points: readonly Point[];
  /** Where each later attempt took over. */
  restarts: readonly { attempt: number; x: number }[];
}

export interface CaptureMark {
  name: string;
  note: string;
  href: string;
  /** The index of its line. Each line's marks have a row of their own, so that none is hidden. */
  line: number;
  from: number;
  to: number;
}

interface Props {
  title: string;
  metric: Metric;
  lines: readonly Line[];
  marks: readonly CaptureMark[];
  /** Whether x is in seconds, and not in steps. */
  byTime: boolean;
}

const MARK_ROW_HEIGHT = 10;
const EXPLOSION = 20;

function xAxisOf(xs: readonly number[], byTime: boolean): Axis {
  const last = maxOf(xs);
  const [unit, symbol] = !byTime
    ? [1, ""]
    : last >= 7200
      ? [3600, " h"]
      : last >= 120
        ? [60, " min"]
        : [1, " s"];
  const format = (x: number) => formatCount(x / unit) + symbol;
  const spacing = Math.max(56, 16 + 6.4 * format(Math.round(last)).length);
  return { range: [minOf(xs), last], ticks: byTime ? undefined : "integer", unit, format, spacing };
}

/** Flagged points do not set the range, since a compilation would flatten all the others. */
function valuesOf({ points }: Line): number[] {
  const numbers = (some: readonly Point[]) =>
    some.flatMap(({ value }) => (typeof value === "number" ? value : []));
  const steady = numbers(points.filter((point) => !point.flag));
  return steady.length > 1 ? steady : numbers(points);
}

/**
 * Leaves out the values of a run that has exploded, which would flatten the others. They are far
 * beyond both where that run began and all that the calmest run reaches.
 */
function withoutExplosions(byLine: readonly number[][]): number[] {
  const sizes = byLine.filter((own) => own.length > 0).map((own) => maxOf(own.map(Math.abs)));
  return byLine.flatMap((own) => {
    const calm = Math.max(minOf(sizes), Math.abs(own[0] ?? 0));
    const exploded = calm > 0 && own.some((value) => Math.abs(value) > EXPLOSION * calm);
    return exploded ? own.filter((value) => Math.abs(value) <= 2 * calm) : own;
  });
}

function yAxisOf(lines: readonly Line[], metric: Metric, logarithmic: boolean): Axis {
  const byLine = lines.map(valuesOf);
  const all = byLine.flat();
  if (logarithmic && minOf(all) > 0) return logAxis(minOf(all), maxOf(all));
  const values = withoutExplosions(byLine);
  const [low, high] = [minOf(values), maxOf(values)];
  const margin = (high - low) / 16;
  return {
    range: [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin],
    ticks: isInBytes(metric) ? "binary" : undefined,
    format: (value, step) =>
      formatMetric(
        metric,
        value,
        clamp(Math.ceil(Math.log10(Math.abs(value) / step + 1)) + 1, 1, 15),
      ),
    spacing: 26,
  };
}

const isBeyond = (value: number, [low, high]: Axis["range"]) => value < low || value > high;

/** The line breaks at a value that is not finite, or is beyond the range. */
function seriesOf({ points, color }: Line, { range }: Axis): Series {
  const y = points.map(({ value }) =>
    typeof value === "string" || isBeyond(value, range) ? null : value,
  );
  // A point beside a break gets a dot, because too little of its line may be left to see.
  const hasDot = (i: number) => y.length < 40 || y[i - 1] === null || y[i + 1] === null;
  const dots = [...y.keys()].filter((i) => y[i] !== null && !points[i]?.flag && hasDot(i));
  return { x: points.map(({ x }) => x), y, color, dots };
}

/**
 * Marks values that are not finite, flagged or beyond the range, and restarts. Among several lines,
 * each has a row of its own at the bottom for the first kind, so that none hides another.
 */
function lineMarkers({ name, points, color, restarts }: Line, row: number | null, area: PlotArea) {
  const { x, y, height } = area;
  const paths = { nonfinite: "", profiled: "", "warm-up": "", beyond: "" };
  for (const { x: along, value, flag } of points) {
    if (typeof value === "string") {
      paths.nonfinite +=
        row === null ? `M${x(along)} 0V${height}` : `M${x(along)} ${height - 6 * row}v-5`;
      continue;
    }
    const top = y(value);
    if (top < -0.5) paths[flag ?? "beyond"] += `M${x(along)} -4l4 7h-8z`;
    else if (top > height + 0.5) paths[flag ?? "beyond"] += `M${x(along)} ${height + 4}l4-7h-8z`;
    else if (flag) paths[flag] += `M${x(along) - 2.5} ${top}a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0`;
  }
  return (
    <g class={row === null ? undefined : "one-of-several"} style={{ color }}>
      {Object.entries(paths).map(([kind, d]) => d && <path class={`metric-${kind}`} d={d} />)}
      {restarts.map(({ attempt, x: along }) => (
        <g class="restart" role="img" aria-label={`Attempt ${attempt} of ${name}`}>
          <path d={`M${x(along)} 0V${height}`} />
          <text x={x(along) + 3} y={11 + 12 * (row ?? 0)}>
            ↻ {attempt}
          </text>
        </g>
      ))}
    </g>
  );
}

function CaptureMarker({ mark, area }: { mark: CaptureMark; area: PlotArea }) {
  const [from, to] = [area.x(mark.from), area.x(mark.to)];
  if (to < 0 || from > area.width + 0.5) return null;
  const left = Math.max(from, 0);
  const width = Math.max(2, Math.min(to, area.width) - left);
  const title = `Capture ${mark.name}`;
  return (
    <g class="capture-mark" fill={runColor(mark.line)}>
      <rect x={left} y={-6} width={width} height={area.height + 6} />
      <a
        href={mark.href}
        aria-label={title}
        {...withTip(() => ({ title, note: `${mark.note} Click to open.` }))}
      >
        <path
          d={`M${left + width / 2} ${-17 - mark.line * MARK_ROW_HEIGHT}l5.5 5.5l-5.5 5.5l-5.5-5.5z`}
        />
      </a>
    </g>
  );
}

function tipLine({ name, color }: Line, metric: Metric, point?: Point): TipLine | false {
  if (!point) return false;
  const value = typeof point.value === "number" ? formatMetric(metric, point.value) : point.value;
  // Each line has its own nearest point, so each names its step.
  const where = point.step === null ? "" : ` at step ${point.step}`;
  return [name, `${value}${where}${point.flag ? ` (${point.flag})` : ""}`, color];
}

/** One metric over steps or time, with a line for each run and markers for their captures. */
export function MetricChart({ title, metric, lines, marks, byTime }: Props) {
  const { log, from, to } = useParams();
  const points = lines.flatMap((line) => line.points);
  const spec = useMemo((): PlotSpec => {
    // Unless the user has zoomed in, a time axis also reaches captures beyond the points.
    const marked = byTime && !from && !to ? marks.map((mark) => mark.from) : [];
    const x = xAxisOf([...points.map((point) => point.x), ...marked], byTime);
    const y = yAxisOf(lines, metric, !!log);
    const note = log && y.ticks !== "log" ? " (linear: not all values are positive)" : "";
    const markRows =
      Math.max(lines.length - 1, ...marks.map((mark) => mark.line)) * MARK_ROW_HEIGHT;
    return {
      height: 210 + markRows,
      margin: [22 + markRows, 20],
      x: { ...x, title: (byTime ? "Time since the run began" : "Step") + note },
      y,
      series: lines.map((line) => seriesOf(line, y)),
      tipAt: (indices) => ({
        title,
        lines: lines.map((line, i) => tipLine(line, metric, line.points[indices[i] ?? -1])),
      }),
      onZoom: byTime ? undefined : (from, to) => go(linkHere({ from: Math.max(0, from), to })),
    };
  }, [lines, log, from, to]);
  if (points.length === 0) return <p class="muted no-values">No value at these steps.</p>;
  return (
    <Plot label={title} spec={spec}>
      {(area) => [
        marks.map((mark) => <CaptureMarker key={mark.href} mark={mark} area={area} />),
        lines.map((line, i) => lineMarkers(line, lines.length > 1 ? i : null, area)),
      ]}
    </Plot>
  );
}
