import { snapshot } from "../../api/client";
import { num, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { groupBy, maxBy, maxOf, sum } from "../../base/collections";
import { formatMs, formatMsTick, titleOf } from "../../base/format";
import { useSize } from "../../base/hooks";
import { Plot, type PlotArea, type PlotSpec, type Series } from "../../charts/plot";
import { partColor, PARTS } from "../../theme/colors";
import { linkToStep } from "../../timeline/links";
import { Legend } from "../../widgets/layout";
import { type Tip, type TipLine, withTip } from "../../widgets/tooltip";

const NARROWEST_BAR = 4;
/** About the width of the axis's labels. */
const AXIS_WIDTH = 62;

const colorOf = (part: string) => (part === "gap" ? "var(--gap)" : partColor(part));
const timeOf = (step: Row, part: string) => Math.max(0, num(step, `${part}_ms`));
const isSteady = (step: Row) => step.phase === "steady";

function tipOf(step: Row, parts: readonly string[]): Tip {
  const phase = isSteady(step) ? "" : ` (${text(step, "phase")})`;
  const lines = parts
    .filter((part) => timeOf(step, part) > 0)
    .map((part): TipLine => [titleOf(part), formatMs(timeOf(step, part)), colorOf(part)]);
  return {
    title: `Step ${text(step, "step")} on ${text(step, "host")}${phase}`,
    lines: [["Duration", formatMs(num(step, "duration_ms"))], ...lines],
    note: !snapshot && "Click to open it in the timeline.",
  };
}

/** Stacks the parts of each step in a bar. It takes rows of the table `steps`, in order. */
export function StepChart(props: { steps: readonly Row[]; parts?: readonly string[] }) {
  const { steps } = props;
  const { ref, width } = useSize();
  const parts = (props.parts ?? [...PARTS, "gap"]).filter((part) =>
    steps.some((step) => timeOf(step, part) > 0),
  );
  const heightOf = (step: Row, count?: number) =>
    sum(parts.slice(0, count).map((part) => timeOf(step, part)));

  const perBar = Math.ceil((steps.length * NARROWEST_BAR) / Math.max(100, width - AXIS_WIDTH));
  const groups = groupBy(steps, (_, i) => Math.floor(i / perBar));
  const bars = [...groups.values()].map((group) => maxBy(group, (step) => heightOf(step)));
  // A warm-up step that compiles would flatten all the others, so its bar is cut off.
  const tallest = maxOf(bars.map((step) => heightOf(step)));
  const tallestSteady = maxOf(bars.filter(isSteady).map((step) => heightOf(step)));
  const top =
    tallestSteady > 0 && tallest > 3 * tallestSteady ? 1.4 * tallestSteady : 1.1 * tallest || 1;
  const notes = [
    perBar > 1 && `each bar is the longest of ${perBar}`,
    !bars.every(isSteady) && "faded ones are warm-up or partial",
  ].filter(Boolean);

  const spec: PlotSpec = {
    height: 236,
    margin: [14, 4],
    x: {
      title: notes.length ? `Step (${notes.join("; ")})` : "Step",
      range: [-0.5, bars.length - 0.5],
      ticks: "integer",
      format: (i) => text(bars[i], "step"),
      spacing: 48,
    },
    y: { range: [0, top], format: formatMsTick, spacing: 30 },
    series: [true, false].flatMap((steady) =>
      parts.map((part, i): Series => ({
        shape: "bars",
        x: [...bars.keys()],
        base: bars.map((step) => heightOf(step, i)),
        y: bars.map((step) =>
          isSteady(step) === steady ? Math.min(top, heightOf(step, i + 1)) : null,
        ),
        color: colorOf(part),
        opacity: steady ? 1 : 0.45,
      })),
    ),
  };
  const link = ({ x, height }: PlotArea, step: Row, i: number) => (
    <a
      href={linkToStep(step)}
      tabindex={bars.length > 40 ? -1 : 0}
      aria-label={`Step ${text(step, "step")}`}
      {...withTip(() => tipOf(step, parts))}
    >
      <rect class="bar-link" x={x(i - 0.5)} width={x(1) - x(0)} height={height} />
      {heightOf(step) > top && (
        <text class="chart-note" x={x(i)} y={-3} text-anchor="middle">
          ↑ {formatMs(heightOf(step))}
        </text>
      )}
    </a>
  );
  const nameOf = (part: string) => (part === "gap" ? "Gap to the next step" : titleOf(part));
  return (
    <div ref={ref}>
      <Plot label="Time of each step" spec={spec}>
        {(area) => bars.map((step, i) => link(area, step, i))}
      </Plot>
      <Legend items={parts.map((part) => [nameOf(part), colorOf(part)])} />
    </div>
  );
}
