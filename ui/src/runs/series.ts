// Turns rows of metrics and captures into what a chart draws.

import { num, numOrNull, text } from "../api/rows";
import type { Row } from "../api/types";
import { clamp } from "../base/collections";
import { collator, formatDigits, withoutZeros } from "../base/format";
import { linkToCapture } from "../routing/route";
import { runColor } from "./links";
import type { CaptureMark, Line, Point } from "./metric-chart";

/** A name that is logged at several kinds of step is a separate metric for each kind. */
export interface Metric {
  name: string;
  kind: string;
}

export const metricOf = (row: Row): Metric => ({
  name: text(row, "name"),
  // A metric without a kind counts as training, so that it shares a chart with other runs'.
  kind: text(row, "kind") || "train",
});
export const keyOf = ({ name, kind }: Metric) => JSON.stringify([name, kind]);

const TIMINGS = /(^|\/)(step_time|step_gap|throughput|tflops|mfu)$/;
const rank = ({ name, kind }: Metric) =>
  kind === "system" ? 3 : TIMINGS.test(name) ? 2 : /loss/i.test(name) ? 0 : 1;

/** Losses come first, then the job's other metrics, the step timings and the system metrics. */
const compareMetrics = (a: Metric, b: Metric) =>
  rank(a) - rank(b) || collator.compare(a.name, b.name);

export const inMetricOrder = (rows: readonly Row[]) =>
  [...rows].sort((a, b) => compareMetrics(metricOf(a), metricOf(b)));

export function distinctMetrics(rows: readonly Row[]): Metric[] {
  const unique = new Map(rows.map(metricOf).map((metric) => [keyOf(metric), metric]));
  return [...unique.values()].sort(compareMetrics);
}

/** Only system metrics have a known unit. A name that the job chose could mean anything. */
export const isInBytes = ({ name, kind }: Metric) => kind === "system" && /_bytes(\/|$)/.test(name);

export function formatMetric({ name, kind }: Metric, value: number, digits = 6): string {
  const size = Math.abs(value);
  if (isInBytes({ name, kind })) {
    const power = clamp(Math.floor(Math.log2(size) / 10), 0, 4);
    const scaled = formatMetric({ name, kind: "" }, value / 1024 ** power, Math.max(3, digits));
    return `${scaled} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  }
  // Keep every whole digit, since 123,456 rounded to 123,500 would look exact.
  const kept = Math.max(digits, Math.ceil(Math.log10(size + 1)));
  const shown =
    size !== 0 && (size < 1e-4 || size >= 1e9)
      ? withoutZeros(value.toExponential(digits - 1))
      : formatDigits(value, kept);
  return kind === "system" && /_utilization(\/|$)/.test(name) ? `${shown}%` : shown;
}

/** The rows of a run that its charts show. */
export interface RunSource {
  name: string;
  index: number;
  /** When the run began, in Unix seconds. The time axis counts from here. */
  origin: number;
  captures: readonly Row[];
  attempts: readonly Row[];
  /** These two are by the key of a metric. */
  averages: ReadonlyMap<string, Row[]>;
  points: ReadonlyMap<string, Row[]>;
}

export function lineOf(source: RunSource, rows: readonly Row[], byTime: boolean): Line {
  const placed = byTime ? rows : rows.filter((row) => row.step !== null);
  const points = placed.map((row): Point => ({
    x: byTime ? num(row, "time") - source.origin : num(row, "step"),
    value: numOrNull(row, "value") ?? text(row, "nonfinite"),
    step: numOrNull(row, "step"),
    flag: row.warmup ? "warm-up" : row.disturbed ? "profiled" : undefined,
  }));
  const restarts = source.attempts.slice(1).flatMap((attempt) => {
    const first = placed.findIndex((row) => num(row, "time") >= num(attempt, "time"));
    const x = first > 0 ? points[first]?.x : undefined;
    return x === undefined ? [] : [{ attempt: num(attempt, "attempt"), x }];
  });
  return { name: source.name, color: runColor(source.index), points, restarts };
}

export const canOpen = (capture: Row) => ["complete", "partial"].includes(text(capture, "state"));

/** An evaluation logs its results at training steps. Only its timings use evaluation steps. */
const hasOwnSteps = ({ name, kind }: Metric) => kind === "train" || TIMINGS.test(name);

/** The steps that a capture covers. If it has none of this metric's kind, its time places it. */
function spanOf(capture: Row, metric: Metric, rows: readonly Row[]): [number, number] | null {
  const [first, last] = [numOrNull(capture, "first_step"), numOrNull(capture, "last_step")];
  if (first !== null && capture.kind === metric.kind && hasOwnSteps(metric))
    return [first, last ?? first];
  const time = num(capture, "time");
  const next = rows.findIndex((row) => num(row, "time") >= time);
  return next > 0 ? [num(rows[next - 1], "step"), num(rows[next], "step")] : null;
}

/** Whether a later attempt took the capture's steps again, so that the line there is not its own. */
function isAbandoned(source: RunSource, capture: Row, rows: readonly Row[], step: number): boolean {
  const next = source.attempts.find((row) => num(row, "attempt") > num(capture, "attempt"));
  const point = rows.find((row) => num(row, "step") >= step) ?? rows.at(-1);
  return !!next && capture.attempt !== null && num(point, "time") >= num(next, "time");
}

export function marksOf(source: RunSource, metric: Metric, rows: readonly Row[], byTime: boolean) {
  return source.captures.filter(canOpen).flatMap((capture): CaptureMark[] => {
    const since = num(capture, "time") - source.origin;
    const span = byTime ? ([since, since] as const) : spanOf(capture, metric, rows);
    if (!span || (!byTime && isAbandoned(source, capture, rows, span[0]))) return [];
    const [first, last] = [numOrNull(capture, "first_step"), numOrNull(capture, "last_step")];
    return [
      {
        name: `${text(capture, "capture")} of ${source.name}`,
        note: first === null ? "" : `${text(capture, "kind")} steps ${first} to ${last ?? first}.`,
        href: linkToCapture("overview", text(capture, "path")),
        line: source.index,
        from: span[0],
        to: span[1],
      },
    ];
  });
}
