// The only file that uses uPlot, which draws the axes and series and follows the pointer.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { maxBy, maxOf } from "../base/collections";
import { formatDigits } from "../base/format";
import { useLatest, useSize } from "../base/hooks";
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

/** A spec with its values in the form that uPlot takes. */
function encoded(spec: PlotSpec) {
  const scales = { x: scaleOf(spec.x), y: scaleOf(spec.y) };
  const data = spec.series.map(({ x, y, base = [] }) => [
    x.map(scales.x.encode),
    y.map((value) => (value === null ? null : scales.y.encode(value))),
    base.map(scales.y.encode),
  ]);
  return { ...spec, scales, data: [null, ...data, [[], []]] as unknown as uPlot.AlignedData };
}

type Encoded = ReturnType<typeof encoded>;

/** What uPlot cannot change once it has made a plot. */
const fixedPartOf = ({ x, y, series, margin, tipAt }: PlotSpec) =>
  JSON.stringify([
    [!x.title, !y.title, margin, !tipAt],
    series.map(({ color, opacity, shape }) => [color, opacity, shape]),
  ]);

const column = (index: number): uPlot.Series.BarsPathBuilderFacet => ({
  unit: 1,
  values: (plot, series) => plot.data[series]?.[index] as unknown as number[],
});

const stairs = uPlot.paths.stepped?.({ align: 1 });
const bars = uPlot.paths.bars?.({ size: [0.76, 44], disp: { y0: column(2), y1: column(1) } });

interface Drawn extends PlotArea {
  corner: { left: string; top: string };
  /** The axes in words, since a screen reader cannot read a canvas. */
  description: string;
}

/** Makes a plot that reads all but its fixed part from `spec.current`, whenever it draws. */
function create(
  spec: { readonly current: Encoded },
  parent: HTMLElement,
  width: number,
  onDrawn: (drawn: Drawn) => void,
): uPlot {
  const style = getComputedStyle(document.documentElement);
  const resolve = (color: string) => style.getPropertyValue(color.slice("var(".length, -1));
  const labels = { x: [""], y: [""] };
  const pixel = (key: "x" | "y", value: number) =>
    plot.valToPos(spec.current.scales[key].encode(value), key);
  const nearest = (
    left: number,
    xs: readonly number[] = spec.current.series.flatMap(({ x }) => x),
  ) => maxBy(xs, (x) => -Math.abs(pixel("x", x) - left));

  const axis = (key: "x" | "y", options: uPlot.Axis): uPlot.Axis => ({
    ...options,
    label: spec.current[key].title && (() => spec.current[key].title ?? ""),
    labelSize: 16,
    font: FONT,
    labelFont: FONT,
    stroke: resolve("var(--text-2)"),
    ticks: { show: false },
    grid: { show: key === "y", stroke: resolve("var(--grid)"), width: 1 },
    space: () => spec.current[key].spacing ?? 40,
    incrs: () => spec.current.scales[key].steps,
    values: (_plot, ticks, _axis, _space, step) => {
      const { decode, format } = spec.current.scales[key];
      return (labels[key] = ticks.map((tick) => format(decode(tick), decode(step))));
    },
  });
  const series = spec.current.series.map(({ color, opacity, shape }, i): uPlot.Series => {
    const filled = shape === "area" || shape === "bars";
    const dots = () => spec.current.series[i]?.dots ?? null;
    return {
      auto: false,
      alpha: opacity ?? 1,
      // Rounding to whole pixels would make a sloped line jagged.
      pxAlign: !!shape,
      width: filled ? 0 : 1.5,
      stroke: resolve(color),
      fill: filled ? resolve(color) : undefined,
      paths: shape === "bars" ? bars : shape && stairs,
      points: { show: false, filter: dots, size: 4, width: 0 },
    };
  });

  const cursor: uPlot.Cursor = {
    show: !!spec.current.tipAt,
    y: false,
    // By default uPlot zooms by itself, and swallows a click if the cursor has moved.
    drag: { y: false, dist: 5, setScale: false, click: () => {} },
    move: (_plot, left, top) => [left < 0 ? left : Math.max(0, pixel("x", nearest(left))), top],
    dataIdx: ({ cursor: { left = 0 } }, i) => {
      const xs = spec.current.series[i - 1]?.x ?? [];
      const x = xs.length > 0 ? nearest(left, xs) : NaN;
      return Math.abs(pixel("x", x) - left) <= CURSOR_REACH ? xs.indexOf(x) : null;
    },
  };
  const showTipAtCursor = ({ cursor: { event, left = -1, idxs = [] } }: uPlot) => {
    if (event && left >= 0 && spec.current.tipAt) showTip(event, spec.current.tipAt(idxs.slice(1)));
    else if (event) hideTip();
  };
  const zoomToSelection = () => {
    const { left, width } = plot.select;
    plot.setSelect({ ...plot.select, width: 0 }, false);
    hideTip();
    if (width > 4) spec.current.onZoom?.(nearest(left), nearest(left + width));
  };
  const reportDrawn = () => {
    const { left, top, width, height } = plot.over.style;
    const describe = (key: "x" | "y") =>
      `${spec.current[key].title ?? "Value"}: ${labels[key].join(", ")}.`;
    onDrawn({
      width: parseFloat(width),
      height: parseFloat(height),
      x: (value) => pixel("x", value),
      y: (value) => pixel("y", value),
      corner: { left, top },
      description: `${describe("x")} ${describe("y")}`,
    });
  };
  const options: uPlot.Options = {
    // In this mode each series has x values of its own. It needs at least one series.
    mode: 2,
    series: [{}, ...series, { show: false }],
    width,
    height: spec.current.height,
    padding: [...spec.current.margin, 0, 0],
    legend: { show: false },
    scales: {
      x: { time: false, range: () => spec.current.scales.x.range },
      y: { range: () => spec.current.scales.y.range },
    },
    axes: [
      axis("x", { size: 24, gap: 7 }),
      axis("y", { size: () => 14 + 6.4 * maxOf([6, ...labels.y.map(({ length }) => length)]) }),
    ],
    cursor,
    hooks: { setCursor: [showTipAtCursor], setSelect: [zoomToSelection], draw: [reportDrawn] },
  };
  const plot: uPlot = new uPlot(options, spec.current.data, parent);
  // Whether a drag selects can change with the spec, so it is decided as the drag begins.
  plot.over.onpointerdown = () =>
    Object.assign(plot.cursor.drag ?? {}, { x: !!spec.current.onZoom });
  plot.over.onclick = () => {
    const index = plot.cursor.idxs?.[1];
    if (index != null) spec.current.onClick?.(index);
  };
  return plot;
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
  // New data of a live run waits while the mouse button is down, so that a drag keeps its scale.
  const shown = useRef(props.spec);
  if (!ref.current?.querySelector(".u-over:active")) shown.current = props.spec;
  const spec = useLatest(useMemo(() => encoded(shown.current), [shown.current]));
  const { data, height } = spec.current;
  useLayoutEffect(() => {
    plot.current =
      ref.current && width > 0 ? create(spec, ref.current, width, setDrawn) : undefined;
    return () => plot.current?.destroy();
  }, [fixedPartOf(shown.current), width > 0, theme]);
  useLayoutEffect(() => {
    plot.current?.setData(data);
    // The ticks can change although the encoded ranges do not.
    plot.current?.redraw(false, true);
  }, [data]);
  useLayoutEffect(() => plot.current?.setSize({ width, height }), [width, height]);
  return (
    <div class="plot" role="group" aria-label={props.label} style={{ height: props.spec.height }}>
      <div ref={ref} role="img" aria-label={drawn?.description} onMouseLeave={hideTip} />
      {drawn && <svg style={drawn.corner}>{props.children(drawn)}</svg>}
    </div>
  );
}
