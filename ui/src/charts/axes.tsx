import { withoutZeros } from "../lib/format";

export interface Box {
  left: number;
  right: number;
  top: number;
  bottom: number;
}

export interface Tick {
  at: number;
  label: string;
}

/** The least of 1, 2 or 5 times a power of ten that is not below the value. */
export function roundStep(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}

export interface Scale {
  place: (value: number) => number;
  ticks: Tick[];
}

/** From zero to the largest value, or with `round`, to the next tick. Bytes get binary steps. */
export function linearScale(
  largest: number,
  [from, to]: readonly [number, number],
  format: (value: number) => string,
  { binary = false, round = true, spacing = 44 } = {},
): Scale {
  const top = largest > 0 ? largest : 1;
  const rough = top / Math.max(2, Math.abs(to - from) / spacing);
  const step = binary ? 2 ** Math.ceil(Math.log2(rough)) : roundStep(rough);
  const end = round ? Math.ceil(top / step) * step : top;
  const place = (value: number) => from + (value / end) * (to - from);
  const ticks = Array.from({ length: Math.floor(end / step + 1e-9) + 1 }, (_, i) => ({
    at: place(i * step),
    label: withoutZeros(format(i * step)),
  }));
  return { place, ticks };
}

/** Between any two values, with ticks at round ones. `format` also gets the ticks' distance. */
export function rangeScale(
  [low, high]: readonly [number, number],
  [from, to]: readonly [number, number],
  format: (value: number, step: number) => string,
  { spacing = 36, stepFor = roundStep } = {},
): Scale {
  // Values that differ only by rounding are drawn flat.
  if (high - low <= Math.abs(high) * 1e-12) {
    const margin = Math.abs(high) / 10 || 1;
    [low, high] = [low - margin, high + margin];
  }
  const step = stepFor((high - low) / Math.max(2, Math.abs(to - from) / spacing));
  const place = (value: number) => from + ((value - low) / (high - low)) * (to - from);
  const first = Math.ceil(low / step);
  const count = Number.isFinite(step) ? Math.floor(high / step) - first + 1 : 0;
  const ticks = Array.from({ length: count }, (_, i) => ({
    at: place((first + i) * step),
    label: format((first + i) * step, step),
  }));
  return { place, ticks };
}

/** Whole powers of ten around the values. */
export function logScale(low: number, high: number, [from, to]: readonly [number, number]): Scale {
  const first = Math.floor(Math.log10(low));
  const last = Math.max(first + 1, Math.ceil(Math.log10(high)));
  const place = (value: number) =>
    from + ((Math.log10(value) - first) / (last - first)) * (to - from);
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => {
    const power = first + i;
    const label =
      Math.abs(power) > 4
        ? `1e${power}`
        : (10 ** power).toLocaleString("en-US", { maximumFractionDigits: 4 });
    return { at: place(10 ** power), label };
  });
  return { place, ticks };
}

export function Axes(props: {
  box: Box;
  x: readonly Tick[];
  y: readonly Tick[];
  xTitle?: string;
  yTitle?: string;
}) {
  const { left, right, top, bottom } = props.box;
  return (
    <g class="axes">
      {props.y.map(({ at, label }) => (
        <>
          <line x1={left} x2={right} y1={at} y2={at} />
          <text x={left - 8} y={at + 4} text-anchor="end">
            {label}
          </text>
        </>
      ))}
      {props.x.map(({ at, label }) => (
        <text x={at} y={bottom + 17} text-anchor="middle">
          {label}
        </text>
      ))}
      <text x={(left + right) / 2} y={bottom + 35} text-anchor="middle">
        {props.xTitle}
      </text>
      <text transform={`translate(12 ${(top + bottom) / 2}) rotate(-90)`} text-anchor="middle">
        {props.yTitle}
      </text>
    </g>
  );
}
