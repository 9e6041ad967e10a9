import { maxOf } from "../base/collections";

export interface Bar {
  label: string;
  value: number;
  shown: string;
  note?: string;
  color?: string;
  href?: string;
  /** It is a part of the bar above it. */
  nested?: boolean;
}

/** With negative values, the bars go both ways from a middle line. */
export function BarList({ bars, whole }: { bars: readonly Bar[]; whole?: number }) {
  const below = maxOf(bars.map(({ value }) => Math.max(0, -value)));
  const span = below + (whole ?? maxOf(bars.map(({ value }) => Math.max(0, value)))) || 1;
  return (
    <div class="bar-list">
      {bars.map(({ label, value, shown, note, color, href, nested }) => (
        <div class={nested ? "bar-row nested" : "bar-row"}>
          <a class="clip" title={label} href={href}>
            {label}
          </a>
          <span class="bar-track">
            <i
              style={{
                marginLeft: `${((below + Math.min(0, value)) / span) * 100}%`,
                width: `${(Math.abs(value) / span) * 100}%`,
                minWidth: value === 0 ? 0 : 2,
                background: color ?? "var(--compute)",
              }}
            />
          </span>
          <span class="number">{shown}</span>
          <span class="number muted">{note}</span>
        </div>
      ))}
    </div>
  );
}
