// The only file that uses uPlot, which draws the axes and series and follows the pointer.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { maxBy, maxOf } from "../base/collections";
import { formatDigits } from "../base/format";
import { useSize } from "../base/hooks";
import { useTheme } from "../theme/theme";
import { hideTip, showTip, type Tip } from "../widgets/tooltip";

export interface Axis {
  title?: string;

  range: readonly [low: number, high: number];
  /** Where ticks may fall: at round numbers by default, or at integers, or at powers of 2 or 10. */
  ticks?: "integer" | "binary" | "log";
  /** Ticks fall at round multiples of this, such as 60 to count seconds in minutes. */
  unit?: number;
  /** `step` is the distance between ticks. A logarithmic axis writes its own labels. */
  format?: (value: number, step: number) => string;
  /** The least distance between ticks, in pixels. */
  spacing?: number;
}

export interface Series {
  x: readonly number[];
  /** A null breaks the line. */
  y: readonly (number | null)[];
  /** A CSS variable of the theme, such as "var(--compute)". */
  color: string;
  opacity?: number;
  /** A line by default. Stairs and an area keep each value until the next. */
  shape?: "stairs" | "area" | "bars";
  /** Where each bar begins. */
  base?: readonly number[];
  /** The indices of the points that get a dot. */
  dots?: number[];
}

export interface PlotSpec {
  x: Axis;
  y: Axis;
  series: readonly Series[];
  height: number;
  /** Room for markers above the plotting area and to its right. */
  margin: readonly [top: number, right: number];
  /** Gives the plot a cursor. It gets the index of each series' point there, if it has one. */
  tipAt?: (indices: (number | null)[]) => Tip;
  /** Gets the index of the first series' point at the cursor. */
  onClick?: (index: number) => void;
  /** Gets the x of the points at both ends of a drag. */
  onZoom?: (from: number, to: number) => void;
}

/** The plotting area in pixels from its top left corner, and the positions of values in it. */
export interface PlotArea {
  width: number;
  height: number;
  x: (value: number) => number;
  y: (value: number) => number;
}

const FONT = "11px Inter, system-ui, sans-serif";
const CURSOR_REACH = 24;
const ROUND_STEPS = Array.from({ length: 32 }, (_, i) => i - 16).flatMap((power) =>
  [1, 2, 5].map((digit) => Number(`${digit}e${power}`)),
);
const INTEGER_STEPS = ROUND_STEPS.filter((step) => step >= 1);
const BINARY_STEPS = Array.from({ length: 64 }, (_, power) => 2 ** power);

/** A logarithmic axis from one power of ten to another, with the values between them. */
export function logAxis(low: number, high: number): Axis {
  const first = Math.floor(Math.log10(low));
  const last = Math.max(first + 1, Math.ceil(Math.log10(high)));
  return { range: [10 ** first, 10 ** Math.min(last, 308)], ticks: "log", spacing: 24 };
}

const formatPower = (value: number) =>
  value < 1e-4 || value > 1e4 ? `1e${Math.round(Math.log10(value))}` : formatDigits(value, 1);

/**
 * uPlot finds ticks only between 1e-16 and 1e32, and a diverging metric goes beyond that. So it is
 * given values divided by a power of ten, or on a logarithmic axis their exponents.
 */
function scaleOf({ range: [low, high], ticks, unit, format }: Axis) {
  if (ticks === "log") {
    return {
      range: [Math.round(Math.log10(low)), Math.round(Math.log10(high))] as [number, number],
      steps: INTEGER_STEPS,
      encode: Math.log10,
      decode: (power: number) => Number(`1e${power}`),
      format: formatPower,
    };
  }
  // Values that differ only by rounding are drawn as a flat line.
  const margin = high - low > Math.abs(high) * 1e-12 ? 0 : Math.abs(high) / 10 || 1;
  const by = unit ?? (ticks ? 1 : 10 ** Math.floor(Math.log10(Math.max(-low, high) || 1)));
  return {
    range: [(low - margin) / by, (high + margin) / by] as [number, number],
    steps: ticks === "binary" ? BINARY_STEPS : ticks ? INTEGER_STEPS : ROUND_STEPS,
    encode: (value: number) => value / by,
    decode: (value: number) => value * by,
    format: format ?? String,
  };
}

const stairs = uPlot.paths.stepped?.({ align: 1 });

const bars = (bottoms: number[], tops: (number | null)[]) =>
  uPlot.paths.bars?.({
    size: [0.76, 44],
    disp: { y0: { unit: 1, values: () => bottoms }, y1: { unit: 1, values: () => tops as [] } },
  });

interface Drawn extends PlotArea {
  corner: { left: string; top: string };
  /** The axes in words, since a screen reader cannot read a canvas. */
  description: string;
}

function draw(
  spec: PlotSpec,
  parent: HTMLElement,
  width: number,
  onDrawn: (drawn: Drawn) => void,
  previous?: uPlot,
): uPlot {
  const style = getComputedStyle(document.documentElement);
  const resolve = (color: string) => style.getPropertyValue(color.slice("var(".length, -1));
  const scales = { x: scaleOf(spec.x), y: scaleOf(spec.y) };
  const labels = { x: [""], y: [""] };
  const pixel = (plot: uPlot, key: "x" | "y", value: number) =>
    plot.valToPos(scales[key].encode(value), key);
  const nearest = (plot: uPlot, xs: readonly number[], left: number) =>
    maxBy(xs, (x) => -Math.abs(pixel(plot, "x", x) - left));
  const allX = spec.series.flatMap(({ x }) => x);

  const axis = (key: "x" | "y", options: uPlot.Axis): uPlot.Axis => {
    const { steps, decode, format } = scales[key];
    return {
      ...options,
      label: spec[key].title,
      labelSize: 16,
      font: FONT,
      labelFont: FONT,
      stroke: resolve("var(--text-2)"),
      ticks: { show: false },
      grid: { show: key === "y", stroke: resolve("var(--grid)"), width: 1 },
      space: spec[key].spacing ?? 40,
      incrs: steps,
      values: (_plot, ticks, _axis, _space, step) =>
        (labels[key] = ticks.map((tick) => format(decode(tick), decode(step)))),
    };
  };
  const data = spec.series.map(({ x, y }) => [
    x.map(scales.x.encode),
    y.map((value) => (value === null ? null : scales.y.encode(value))),
  ]);
  const series = spec.series.map(({ color, opacity, shape, base = [], dots }, i): uPlot.Series => {
    const filled = shape === "area" || shape === "bars";
    return {
      alpha: opacity ?? 1,
      // Rounding to whole pixels would make a sloped line jagged.
      pxAlign: !!shape,
      width: filled ? 0 : 1.5,
      stroke: resolve(color),
      fill: filled ? resolve(color) : undefined,
      paths:
        shape === "bars" ? bars(base.map(scales.y.encode), data[i]?.[1] ?? []) : shape && stairs,
      points: { show: false, filter: dots, size: 4, width: 0 },
    };
  });

  const cursor: uPlot.Cursor = {
    show: !!spec.tipAt,
    left: previous?.cursor.left ?? -10,
    top: previous?.cursor.top ?? -10,
    y: false,
    // By default uPlot zooms by itself, and swallows a click if the cursor has moved.
    drag: { x: !!spec.onZoom, y: false, dist: 5, setScale: false, click: () => {} },
    move: (plot, left, top) => [
      left < 0 ? left : Math.max(0, pixel(plot, "x", nearest(plot, allX, left))),
      top,
    ],
    dataIdx: (plot, i) => {
      const [xs = [], left = 0] = [spec.series[i - 1]?.x, plot.cursor.left];
      const x = xs.length > 0 ? nearest(plot, xs, left) : NaN;
      return Math.abs(pixel(plot, "x", x) - left) <= CURSOR_REACH ? xs.indexOf(x) : null;
    },
  };
  const hooks: uPlot.Hooks.Arrays = {
    setCursor: [
      ({ cursor: { event, left = -1, idxs = [] } }) => {
        if (event && left >= 0 && spec.tipAt) showTip(event, spec.tipAt(idxs.slice(1)));
        else if (event) hideTip();
      },
    ],
    setSelect: [
      (plot) => {
        const { left, width } = plot.select;
        plot.setSelect({ ...plot.select, width: 0 }, false);
        hideTip();
        if (width > 4) spec.onZoom?.(nearest(plot, allX, left), nearest(plot, allX, left + width));
      },
    ],
    ready: [
      (plot) => {
        const { left, top, width, height } = plot.over.style;
        const describe = (key: "x" | "y") =>
          `${spec[key].title ?? "Value"}: ${labels[key].join(", ")}.`;
        onDrawn({
          width: parseFloat(width),
          height: parseFloat(height),
          x: (value) => pixel(plot, "x", value),
          y: (value) => pixel(plot, "y", value),
          corner: { left, top },
          description: `${describe("x")} ${describe("y")}`,
        });
        plot.over.onclick = () => {
          const index = plot.cursor.idxs?.[1];
          if (index != null) spec.onClick?.(index);
        };
      },
    ],
  };
  const options: uPlot.Options = {
    // In this mode each series has x values of its own. It needs at least one series.
    mode: 2,
    series: [{}, ...series, { show: false }],
    width,
    height: spec.height,
    padding: [spec.margin[0], spec.margin[1], 0, 0],
    legend: { show: false },
    scales: { x: { time: false, range: () => scales.x.range }, y: { range: () => scales.y.range } },
    axes: [
      axis("x", { size: 24, gap: 7 }),
      axis("y", { size: () => 14 + 6.4 * maxOf([6, ...labels.y.map(({ length }) => length)]) }),
    ],
    cursor,
    hooks,
  };
  return new uPlot(options, [null, ...data, [[], []]] as unknown as uPlot.AlignedData, parent);
}

/**
 * A chart, which is drawn again whenever `spec` is a new object. `children` gives SVG markers to
 * lay over it. Unlike a canvas, those can be links that the keyboard and screen readers reach.
 */
export function Plot(props: {
  label: string;
  spec: PlotSpec;
  children: (area: PlotArea) => ComponentChildren;
}) {
  const theme = useTheme();
  const { ref, width } = useSize();
  const [drawn, setDrawn] = useState<Drawn>();
  const plot = useRef<uPlot>();
  // New data of a live run waits while the mouse button is down, so that a drag is not cut short.
  const spec = useRef(props.spec);
  if (!ref.current?.querySelector(".u-over:active")) spec.current = props.spec;
  useLayoutEffect(() => {
    if (!ref.current || width === 0) return;
    plot.current = draw(spec.current, ref.current, width, setDrawn, plot.current);
    return () => plot.current?.destroy();
  }, [spec.current, width, theme]);
  return (
    <div class="plot" role="group" aria-label={props.label} style={{ height: props.spec.height }}>
      <div ref={ref} role="img" aria-label={drawn?.description} onMouseLeave={hideTip} />
      {drawn && <svg style={drawn.corner}>{props.children(drawn)}</svg>}
    </div>
  );
}
