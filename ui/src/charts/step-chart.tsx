import { Legend } from "../components/layout";
import { type TipLine, withTip } from "../components/tooltip";
import { snapshot } from "../lib/api";
import { partColor, PARTS } from "../lib/colors";
import { formatMs, titleOf } from "../lib/format";
import { useSize } from "../lib/hooks";
import { amount, groupBy, most, sum, text } from "../lib/rows";
import type { Row } from "../lib/types";
import { linkToStep } from "../timeline/links";
import { Axes, linearScale } from "./axes";

const HEIGHT = 236;
const NARROWEST_BAR = 4;

const colorOf = (part: string) => (part === "gap" ? "var(--gap)" : partColor(part));

/** Each step's parts, stacked. Takes rows of the table `steps`, in order. */
export function StepChart(props: { steps: readonly Row[]; parts?: readonly string[] }) {
  const { ref, width } = useSize();
  const box = { left: 58, right: width - 4, top: 14, bottom: HEIGHT - 40 };
  const parts = (props.parts ?? [...PARTS, "gap"]).filter((part) =>
    props.steps.some((step) => amount(step, `${part}_ms`) > 0),
  );
  const timeOf = (step: Row, part: string) => Math.max(0, amount(step, `${part}_ms`));
  const heightOf = (step: Row) => sum(parts.map((part) => timeOf(step, part)));
  const isSteady = (step: Row) => step.phase === "steady";

  const perBar = Math.ceil(
    (props.steps.length * NARROWEST_BAR) / Math.max(100, box.right - box.left),
  );
  const bars = [
    ...groupBy([...props.steps.entries()], ([i]) => Math.floor(i / perBar)).values(),
  ].map((group) => group.reduce((a, b) => (heightOf(b[1]) > heightOf(a[1]) ? b : a))[1]);
  // A warm-up step that compiles would flatten all the others.
  const [tallest, tallestSteady] = [
    most(bars.map(heightOf)),
    most(bars.filter(isSteady).map(heightOf)),
  ];
  const reach = tallestSteady > 0 && tallest > 3 * tallestSteady ? 1.3 * tallestSteady : tallest;
  const y = linearScale(reach, [box.bottom, box.top], formatMs);
  const slot = (box.right - box.left) / Math.max(1, bars.length);
  const barWidth = Math.min(44, slot * 0.76);
  const labelEvery = Math.ceil(48 / slot);
  const ticks = bars.flatMap((step, i) =>
    i % labelEvery === 0 ? [{ at: box.left + (i + 0.5) * slot, label: text(step, "step") }] : [],
  );

  const tipOf = (step: Row) => ({
    title: `Step ${text(step, "step")} on ${text(step, "host")}${isSteady(step) ? "" : ` (${text(step, "phase")})`}`,
    lines: [
      ["Duration", formatMs(amount(step, "duration_ms"))] as TipLine,
      ...parts
        .filter((part) => amount(step, `${part}_ms`) > 0)
        .map((part): TipLine => [
          titleOf(part),
          formatMs(amount(step, `${part}_ms`)),
          colorOf(part),
        ]),
    ],
    note: !snapshot && "Click to open it in the timeline.",
  });
  const bar = (step: Row, i: number) => {
    const x = box.left + (i + 0.5) * slot;
    const place = (value: number) => Math.max(box.top, y.place(value));
    let below = 0;
    return (
      <a
        href={linkToStep(step)}
        tabindex={bars.length > 40 ? -1 : 0}
        aria-label={`Step ${text(step, "step")}`}
        {...withTip(() => tipOf(step))}
      >
        <rect class="hit" x={x - slot / 2} width={slot} y={box.top} height={box.bottom - box.top} />
        {parts.map((part) => {
          const [bottom, top] = [place(below), place((below += timeOf(step, part)))];
          return (
            <rect
              x={x - barWidth / 2}
              width={barWidth}
              y={top}
              height={bottom - top}
              fill={colorOf(part)}
              opacity={isSteady(step) ? 1 : 0.45}
            />
          );
        })}
        {y.place(below) < box.top - 1 && (
          <text class="chart-note" x={x} y={box.top - 3} text-anchor="middle">
            ↑ {formatMs(below)}
          </text>
        )}
      </a>
    );
  };
  const notes = [
    perBar > 1 && `each bar is the longest of ${perBar}`,
    !bars.every(isSteady) && "faded ones are warm-up or partial",
  ].filter(Boolean);
  return (
    <div ref={ref} class="chart">
      <svg width={width} height={HEIGHT} aria-label="Time of each step">
        {width > 0 && (
          <>
            <Axes
              box={box}
              x={ticks}
              y={y.ticks}
              xTitle={notes.length ? `Step (${notes.join("; ")})` : "Step"}
            />
            {bars.map(bar)}
          </>
        )}
      </svg>
      <Legend
        items={parts.map((part) => [
          part === "gap" ? "Gap to the next step" : titleOf(part),
          colorOf(part),
        ])}
      />
    </div>
  );
}
