import { useMemo, useState } from "preact/hooks";
import { hideTip, showTip, type TipLine, withTip } from "../components/tooltip";
import { useSize } from "../lib/hooks";
import { clamp, least, most } from "../lib/rows";
import { Axes, type Box, logScale, rangeScale, roundStep, type Scale } from "./axes";

export interface Point {
  x: number;
  /** Text for one that is not finite. */
  value: number | string;
  step: number | null;
  /** Why averages leave it out. */
  flag?: "profiled" | "warm-up";
}

export interface Line {
  name: string;
  color: string;
  points: readonly Point[];
}

export interface Mark {
  name: string;
  note: string;
  href: string;
  /** The index of its line. Each has a row of its own, so that none hides another. */
  line: number;
  color: string;
  from: number;
  to: number;
}

interface Props {
  title: string;
  lines: readonly Line[];
  marks: readonly Mark[];
  /** Whether x is in seconds, and not in steps. */
  byTime: boolean;
  /** Whether x reaches out to marks that lie beyond the points. */
  fitsMarks: boolean;
  logarithmic: boolean;
  /** Bytes get binary steps. */
  binary: boolean;
  format: (value: number, digits?: number) => string;
  onZoom?: (first: number, last: number) => void;
}

const HEIGHT = 210;
const MARK_ROW = 10;

const timeUnit = (seconds: number) =>
  seconds >= 7200
    ? ([3600, "h"] as const)
    : seconds >= 120
      ? ([60, "min"] as const)
      : ([1, "s"] as const);

function xScale(xs: readonly number[], box: Box, byTime: boolean): Scale {
  const [size, unit] = byTime ? timeUnit(most(xs)) : [1, ""];
  const label = (x: number) => `${(x / size).toLocaleString("en-US")} ${unit}`.trim();
  return rangeScale([least(xs), most(xs)], [box.left, box.right], label, {
    spacing: Math.max(56, 16 + 6.4 * label(Math.round(most(xs))).length),
    stepFor: (rough) => (byTime ? size * roundStep(rough / size) : roundStep(Math.max(1, rough))),
  });
}

/** A compilation or a profiler's pause would flatten the rest, so flagged points set no range. */
function yScale(points: readonly Point[], box: Box, props: Props): Scale & { isLog: boolean } {
  const numbers = (some: readonly Point[]) =>
    some.flatMap(({ value }) => (typeof value === "number" ? value : []));
  const steady = numbers(points.filter((point) => !point.flag));
  const values = steady.length > 1 ? steady : numbers(points);
  const [low, high] = [least(values), most(values)];
  if (props.logarithmic && low > 0) {
    const { place, ticks } = logScale(low, high, [box.bottom, box.top]);
    const every = Math.ceil(ticks.length / 6);
    return { place, ticks: ticks.filter((_, i) => i % every === 0), isLog: true };
  }
  const margin = (high - low) / 16;
  const label = (value: number, step: number) =>
    props.format(value, clamp(Math.ceil(Math.log10(Math.abs(value) / step + 1)) + 1, 1, 15));
  const range = [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin] as const;
  const stepFor = props.binary ? (rough: number) => 2 ** Math.ceil(Math.log2(rough)) : roundStep;
  return {
    ...rangeScale(range, [box.bottom, box.top], label, { spacing: 26, stepFor }),
    isLog: false,
  };
}

/** A value that is not finite breaks the line. One beyond the range is an arrow at the edge. */
function Trace({ line, x, y, box }: { line: Line; x: Scale; y: Scale; box: Box }) {
  const paths = { line: "", nonfinite: "", profiled: "", "warm-up": "" };
  let joined = false;
  for (const { x: along, value, flag } of line.points) {
    const left = x.place(along).toFixed(1);
    if (typeof value === "string") {
      paths.nonfinite += `M${left} ${box.top}V${box.bottom}`;
      joined = false;
      continue;
    }
    const placed = y.place(value);
    const top = clamp(Number.isNaN(placed) ? Infinity : placed, box.top, box.bottom);
    const inside = !flag || Math.abs(top - placed) < 0.5;
    const at = `M${left} ${top.toFixed(1)}`;
    if (inside) paths.line += joined ? `L${at.slice(1)}` : `${at}h0`;
    joined = inside;
    if (!flag) continue;
    const arrow = top === box.top ? "m0-4l4 7h-8z" : "m0 4l4-7h-8z";
    paths[flag] += at + (inside ? "m-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0" : arrow);
  }
  return (
    <g style={{ color: line.color }} data-line={line.name}>
      {Object.entries(paths).map(([kind, d]) => d && <path class={`metric-${kind}`} d={d} />)}
      {line.points.length < 40 &&
        line.points.map(
          ({ x: along, value, flag }) =>
            typeof value === "number" &&
            !flag && <circle class="metric-dot" cx={x.place(along)} cy={y.place(value)} r={2} />,
        )}
    </g>
  );
}

function CaptureMark({ mark, x, box }: { mark: Mark; x: Scale; box: Box }) {
  const [from, to] = [x.place(mark.from), x.place(mark.to)];
  if (to < box.left || from > box.right) return null;
  const left = Math.max(from, box.left);
  const width = Math.max(2, Math.min(to, box.right) - left);
  const tip = withTip(() => ({
    title: `Capture ${mark.name}`,
    note: `${mark.note} Click to open.`,
  }));
  return (
    <g class="capture-mark" style={{ color: mark.color }}>
      <rect x={left} y={box.top - 6} width={width} height={box.bottom - box.top + 6} />
      <a href={mark.href} aria-label={`Capture ${mark.name}`} {...tip}>
        <path
          d={`M${left + width / 2} ${box.top - 17 - mark.line * MARK_ROW}l5.5 5.5l-5.5 5.5l-5.5-5.5z`}
        />
      </a>
    </g>
  );
}

/** Metrics over steps or time, with captures marked. */
export function MetricChart(props: Props) {
  const { lines, byTime, format } = props;
  const { ref, width } = useSize();
  const headroom = (lines.length - 1) * MARK_ROW;
  const [cursor, setCursor] = useState<number>();
  const [dragged, setDragged] = useState<number>();
  const { box, x, y, xs, traces } = useMemo(() => {
    const points = lines.flatMap((line) => line.points);
    const box = { left: 0, right: width - 20, top: 22 + headroom, bottom: HEIGHT + headroom - 40 };
    const y = yScale(points, box, props);
    box.left = 14 + 6.4 * most([6, ...y.ticks.map((tick) => tick.label.length)]);
    const xs = points.map((point) => point.x);
    const marked = props.fitsMarks ? props.marks.map((mark) => mark.from) : [];
    const x = xScale([...xs, ...marked], box, byTime);
    return { box, x, y, xs, traces: lines.map((line) => <Trace {...{ line, x, y, box }} />) };
  }, [lines, width, byTime, props.fitsMarks, props.logarithmic]);

  const nearest = (event: MouseEvent) => {
    const at = event.clientX - (ref.current?.getBoundingClientRect().left ?? 0);
    return xs.reduce((a, b) => (Math.abs(x.place(b) - at) < Math.abs(x.place(a) - at) ? b : a));
  };
  const hover = (event: MouseEvent) => {
    const at = nearest(event);
    setCursor(at);
    const tipLines = lines.flatMap(({ name, color, points }): TipLine[] => {
      if (points.length === 0) return [];
      const point = points.reduce((a, b) => (Math.abs(b.x - at) < Math.abs(a.x - at) ? b : a));
      if (Math.abs(x.place(point.x) - x.place(at)) > 24) return [];
      const value = typeof point.value === "number" ? format(point.value) : point.value;
      // Each line has its own nearest point, so each names its step.
      const where = point.step === null ? "" : ` at step ${point.step}`;
      return [[name, `${value}${where}${point.flag ? ` (${point.flag})` : ""}`, color]];
    });
    showTip(event, { title: props.title, lines: tipLines });
  };
  const leave = () => {
    setCursor(undefined);
    setDragged(undefined);
    hideTip();
  };
  const release = (event: MouseEvent) => {
    const end = nearest(event);
    if (dragged !== undefined && Math.abs(x.place(end) - x.place(dragged)) > 4)
      props.onZoom?.(Math.min(dragged, end), Math.max(dragged, end));
    leave();
  };
  const unscaled = props.logarithmic && !y.isLog ? " (linear: not all values are positive)" : "";
  const [from, to] = [x.place(dragged ?? cursor ?? 0), x.place(cursor ?? 0)];
  return (
    <div ref={ref} class="chart metric-chart">
      {xs.length === 0 && <p class="muted">No value at these steps.</p>}
      {width > 0 && xs.length > 0 && (
        <svg width={width} height={HEIGHT + headroom} aria-label={props.title}>
          <Axes
            box={box}
            x={x.ticks}
            y={y.ticks}
            xTitle={(byTime ? "Time since the run began" : "Step") + unscaled}
          />
          {props.marks.map((mark) => (
            <CaptureMark key={mark.href} mark={mark} x={x} box={box} />
          ))}
          {traces}
          {cursor !== undefined && (
            <rect
              class="metric-cursor"
              x={Math.min(from, to) - 0.5}
              y={box.top}
              width={Math.abs(to - from) + 1}
              height={box.bottom - box.top}
            />
          )}
          <rect
            class="hit"
            x={box.left - 6}
            y={box.top - 4}
            width={Math.max(0, box.right - box.left + 12)}
            height={box.bottom - box.top + 8}
            onMouseMove={hover}
            onMouseLeave={leave}
            onMouseDown={(event) => props.onZoom && setDragged(nearest(event))}
            onMouseUp={release}
          />
        </svg>
      )}
    </div>
  );
}
