import { Legend } from "../components/layout";
import { type TipLine, withTip } from "../components/tooltip";
import { formatCell, formatMs, threeDigits } from "../lib/format";
import { useSize } from "../lib/hooks";
import { chooseOp, isChosenOp } from "../lib/op";
import { linkHere, useParams } from "../lib/route";
import { amount, groupBy, least, most, text } from "../lib/rows";
import type { Row } from "../lib/types";
import { Axes, logScale } from "./axes";

const HEIGHT = 420;
const MOST_DECADES = 6;
const MOST_POINTS = 1500;
const BOUNDS = [
  ["compute", "Bound by compute", "var(--compute)"],
  ["memory", "Bound by memory", "var(--input)"],
  ["", "No roof", "var(--other)"],
] as const;

export const isPlottable = (op: Row) =>
  amount(op, "intensity") > 0 && amount(op, "tflop_per_s") > 0;

function tipOf(op: Row) {
  const lines: TipLine[] = [
    ["Time", formatMs(amount(op, "time_ms"))],
    ["Achieved", `${threeDigits(amount(op, "tflop_per_s"))} TFLOP/s`],
    ["Intensity", `${threeDigits(amount(op, "intensity"))} FLOP/B`],
    ["Of its roof", formatCell(op.efficiency, "fraction")],
    ["Could save", formatCell(op.saving_ms, "ms")],
  ];
  return { title: text(op, "op"), lines, note: text(op, "scope") };
}

export function RooflinePlot({ ops, peaks }: { ops: readonly Row[]; peaks: readonly Row[] }) {
  const params = useParams();
  const { ref, width } = useSize();
  const box = { left: 70, right: width - 150, top: 14, bottom: HEIGHT - 44 };
  const plottable = ops
    .filter(isPlottable)
    .sort((a, b) => amount(b, "time_ms") - amount(a, "time_ms"));
  const points = plottable.filter((op, i) => i < MOST_POINTS || isChosenOp(op, params));
  const usable = peaks.filter((peak) => amount(peak, "tflop_per_s") > 0);
  const used = usable.filter((peak) =>
    points.some((op) => (op.precision ?? "vector") === peak.precision),
  );
  const roofs = [
    ...groupBy(used.length > 0 ? used : usable, (peak) => amount(peak, "tflop_per_s")),
  ].sort((a, b) => b[0] - a[0]);
  const bandwidth = amount(peaks[0], "gb_per_s") / 1000;

  const ridges = bandwidth > 0 ? roofs.map(([rate]) => rate / bandwidth) : [];
  const across = [
    ...points.map((op) => amount(op, "intensity")),
    ...ridges.flatMap((ridge) => [ridge / 5, ridge * 3]),
  ];
  const upward = [
    ...points.map((op) => amount(op, "tflop_per_s")),
    ...roofs.map(([rate]) => rate * 1.4),
  ];
  const x = logScale(least(across), most(across), [box.left, box.right]);
  // An op that mostly waits can be many decades down, and would squeeze the rest.
  const floor = 10 ** (Math.ceil(Math.log10(most(upward))) - MOST_DECADES);
  const y = logScale(Math.max(floor, least(upward)) * 1.0001, most(upward), [box.bottom, box.top]);
  const longest = amount(points.find((op) => op.bound) ?? points[0], "time_ms") || 1;
  const tiny = least(across) / 10;

  const dot = (op: Row) => (
    <a
      href={linkHere(chooseOp(op))}
      tabindex={-1}
      aria-label={text(op, "op")}
      {...withTip(() => tipOf(op))}
    >
      <circle
        class={isChosenOp(op, params) ? "dot chosen" : "dot"}
        cx={x.place(amount(op, "intensity"))}
        cy={Math.min(box.bottom, y.place(amount(op, "tflop_per_s")))}
        r={3 + 11 * Math.sqrt(Math.min(1, amount(op, "time_ms") / longest))}
        fill={BOUNDS.find(([bound]) => bound === text(op, "bound"))?.[2] ?? "var(--other)"}
      />
    </a>
  );
  let labelAbove = -Infinity;
  const roof = ([rate, group]: [number, Row[]]) => {
    const level = y.place(rate);
    const start =
      bandwidth > 0
        ? `M${x.place(tiny)} ${y.place(tiny * bandwidth)}L${x.place(rate / bandwidth)} ${level}`
        : `M${box.left} ${level}`;
    labelAbove = Math.max(level + 4, labelAbove + 13);
    return (
      <>
        <path class="roof" d={`${start}H${box.right}`} clip-path="url(#plot)" />
        <text class="chart-note" x={box.right + 6} y={labelAbove}>
          {group.length > 1 ? "Peak" : text(group[0], "precision")}: {threeDigits(rate)} TFLOP/s
        </text>
      </>
    );
  };
  return (
    <div ref={ref} class="chart">
      {width > 0 && (
        <svg width={width} height={HEIGHT} aria-label="Roofline plot">
          <clipPath id="plot">
            <rect
              x={box.left}
              y={box.top}
              width={box.right - box.left}
              height={box.bottom - box.top}
            />
          </clipPath>
          <Axes
            box={box}
            x={x.ticks}
            y={y.ticks}
            xTitle="Intensity (FLOPs for each byte of memory)"
            yTitle="Achieved TFLOP/s"
          />
          {roofs.map(roof)}
          {points.filter((op) => !isChosenOp(op, params)).map(dot)}
          {points.filter((op) => isChosenOp(op, params)).map(dot)}
        </svg>
      )}
      <Legend
        items={[
          ...BOUNDS.filter(([bound]) => points.some((op) => text(op, "bound") === bound)).map(
            ([, name, color]) => [name, color] as const,
          ),
          ...(bandwidth > 0
            ? [[`Sloped roof: ${threeDigits(bandwidth * 1000)} GB/s`, "var(--text-2)"] as const]
            : []),
        ]}
      />
      <p class="muted footnote">
        {plottable.length > points.length &&
          `The ${MOST_POINTS.toLocaleString("en-US")} ops with the most time are drawn; the table has all. `}
        {least(upward) < floor && "Ops below the lowest rate are drawn on the axis."}
      </p>
    </div>
  );
}
