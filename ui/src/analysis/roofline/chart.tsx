import { num, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { groupBy, highestFirst, maxOf, minOf } from "../../base/collections";
import { formatCell, formatCount, formatMs, threeDigits } from "../../base/format";
import { logAxis, Plot, type PlotArea, type PlotSpec } from "../../charts/plot";
import { chooseOp, isChosenOp } from "../../routing/chosen-op";
import { linkHere, useParams } from "../../routing/route";
import { Legend } from "../../widgets/layout";
import { type TipLine, withTip } from "../../widgets/tooltip";

const MAX_DECADES = 6;
const MAX_POINTS = 1500;
const BOUNDS = [
  ["compute", "Bound by compute", "var(--compute)"],
  ["memory", "Bound by memory", "var(--input)"],
  ["", "No roof", "var(--other)"],
] as const;

export const isPlottable = (op: Row) => num(op, "intensity") > 0 && num(op, "tflop_per_s") > 0;

function tipOf(op: Row) {
  const lines: TipLine[] = [
    ["Time", formatMs(num(op, "time_ms"))],
    ["Achieved", `${threeDigits(num(op, "tflop_per_s"))} TFLOP/s`],
    ["Intensity", `${threeDigits(num(op, "intensity"))} FLOP/B`],
    ["Of its roof", formatCell(op.efficiency, "fraction")],
    ["Could save", formatCell(op.saving_ms, "ms")],
  ];
  return { title: text(op, "op"), lines, note: text(op, "scope") };
}

export function RooflineChart({ ops, peaks }: { ops: readonly Row[]; peaks: readonly Row[] }) {
  const params = useParams();
  const plottable = highestFirst(ops.filter(isPlottable), (op) => num(op, "time_ms"));
  const points = plottable.filter((op, i) => i < MAX_POINTS || isChosenOp(op, params));
  const usable = peaks.filter((peak) => num(peak, "tflop_per_s") > 0);
  const used = usable.filter((peak) =>
    points.some((op) => (op.precision ?? "vector") === peak.precision),
  );
  const byRate = groupBy(used.length > 0 ? used : usable, (peak) => num(peak, "tflop_per_s"));
  const rates = highestFirst(byRate.keys(), (rate) => rate);
  const bandwidth = num(peaks[0], "gb_per_s") / 1000;

  // A ridge is the intensity at which the sloped roof meets a flat one.
  const ridges = bandwidth > 0 ? rates.map((rate) => rate / bandwidth) : [];
  const xs = [
    ...points.map((op) => num(op, "intensity")),
    ...ridges.flatMap((ridge) => [ridge / 5, ridge * 3]),
  ];
  const ys = [...points.map((op) => num(op, "tflop_per_s")), ...rates.map((rate) => rate * 1.4)];
  // An op that mostly waits can be many decades below the rest, and would squeeze them.
  const floor = 10 ** (Math.ceil(Math.log10(maxOf(ys))) - MAX_DECADES);
  const [left, right] = [minOf(xs) / 10, maxOf(xs) * 10];
  const spec: PlotSpec = {
    height: 420,
    margin: [14, 150],
    x: {
      title: "Intensity (FLOPs for each byte of memory)",
      ...logAxis(minOf(xs), maxOf(xs)),
      spacing: 48,
    },
    y: { title: "Achieved TFLOP/s", ...logAxis(Math.max(floor, minOf(ys)) * 1.0001, maxOf(ys)) },
    series: rates.map((rate, i) => ({
      x: [left, ridges[i] ?? left, right],
      y: [left * bandwidth || rate, rate, rate],
      color: "var(--text-2)",
    })),
  };

  const longest = num(points.find((op) => op.bound) ?? points[0], "time_ms") || 1;
  const isChosen = (op: Row) => isChosenOp(op, params);
  const dot = ({ x, y, height }: PlotArea, op: Row) => (
    <a
      href={linkHere(chooseOp(op))}
      tabindex={-1}
      aria-label={text(op, "op")}
      {...withTip(() => tipOf(op))}
    >
      <circle
        class={isChosen(op) ? "dot chosen" : "dot"}
        cx={x(num(op, "intensity"))}
        cy={Math.min(height, y(num(op, "tflop_per_s")))}
        r={3 + 11 * Math.sqrt(Math.min(1, num(op, "time_ms") / longest))}
        fill={BOUNDS.find(([bound]) => bound === text(op, "bound"))?.[2] ?? "var(--other)"}
      />
    </a>
  );
  const roofLabels = ({ y, width }: PlotArea) => {
    let top = -Infinity;
    return rates.map((rate) => {
      const [first, ...others] = byRate.get(rate) ?? [];
      top = Math.max(y(rate) + 4, top + 13);
      return (
        <text class="chart-note" x={width + 6} y={top}>
          {others.length > 0 ? "Peak" : text(first, "precision")}: {threeDigits(rate)} TFLOP/s
        </text>
      );
    });
  };
  const legend = BOUNDS.filter(([bound]) => points.some((op) => text(op, "bound") === bound)).map(
    ([, name, color]): [string, string] => [name, color],
  );
  if (bandwidth > 0)
    legend.push([`Sloped roof: ${threeDigits(bandwidth * 1000)} GB/s`, "var(--text-2)"]);
  // The chosen op comes last, so that it is drawn on top.
  const stacked = highestFirst(points, (op) => (isChosen(op) ? 0 : 1));
  return (
    <>
      <Plot label="Roofline plot" spec={spec}>
        {(area) => [roofLabels(area), stacked.map((op) => dot(area, op))]}
      </Plot>
      <Legend items={legend} />
      <p class="note footnote">
        {plottable.length > points.length &&
          `The ${formatCount(MAX_POINTS)} ops with the most time are drawn; the table has all. `}
        {minOf(ys) < floor && "Ops below the lowest rate are drawn on the axis."}
      </p>
    </>
  );
}
