import type { Cell, Unit } from "../api/types";

export const UNKNOWN = "–";

// These are made once, because `toLocaleString` makes a new one for each call and is far slower.
const PLAIN = new Intl.NumberFormat("en-US");
const BY_DIGITS: Intl.NumberFormat[] = [];

export const formatCount = (count: number) => PLAIN.format(count);

export function formatDigits(value: number, digits: number): string {
  BY_DIGITS[digits] ??= new Intl.NumberFormat("en-US", { maximumSignificantDigits: digits });
  return BY_DIGITS[digits].format(value);
}

/** Orders names so that "layer_2" comes before "layer_10". */
export const collator = new Intl.Collator("en", { numeric: true });

export function threeDigits(value: number): string {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size >= 99.95) return formatCount(Math.round(value));
  return size < 1e-3 ? value.toExponential(1) : value.toPrecision(3);
}

function scaled(value: number, base: number, units: readonly string[]): string {
  let index = 0;
  for (; Math.abs(value) >= 999.5 && index + 1 < units.length; index++) value /= base;
  const digits = index === 0 && Number.isInteger(value) ? String(value) : threeDigits(value);
  return `${digits} ${units[index]}`;
}

export function formatMs(ms: number): string {
  return ms === 0 ? "0" : scaled(Math.round(ms * 1e9), 1000, ["ps", "ns", "µs", "ms", "s"]);
}

export function formatPs(ps: number): string {
  return formatMs(ps / 1e9);
}

/** Writes a time with enough digits to tell it from one that is `step` picoseconds away. */
export function formatInstant(ps: number, step = 1000): string {
  const size = Math.max(Math.abs(ps), step);
  const [scale, unit] =
    size >= 1e12
      ? [1e12, "s"]
      : size >= 1e9
        ? [1e9, "ms"]
        : size >= 1e6
          ? [1e6, "µs"]
          : [1e3, "ns"];
  const digits = Math.max(0, Math.ceil(Math.log10(scale / step) - 1e-9));
  return ps === 0 ? "0" : `${(ps / scale).toFixed(Math.min(digits, 12))} ${unit}`;
}

export function formatBytes(bytes: number): string {
  return scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
}

export function formatPercent(fraction: number): string {
  return fraction > 0 && fraction < 0.0005 ? "<0.1%" : `${(fraction * 100).toFixed(1)}%`;
}

export function formatCell(value: Cell | undefined, unit: Unit): string {
  if (value == null) return UNKNOWN;
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return value;
  switch (unit) {
    case "ms":
      return formatMs(value);
    case "fraction":
      return formatPercent(value);
    case "flops":
      return scaled(value, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP"]);
    case "bytes":
      return formatBytes(value);
    default:
      return Number.isInteger(value) ? formatCount(value) : threeDigits(value);
  }
}

/** Turns "2.00 ms" into "2 ms", for the ticks of an axis. */
export function withoutZeros(formatted: string): string {
  return formatted.replace(/(\.\d*?)0+(?=\D|$)/, "$1").replace(/\.(?=\D|$)/, "");
}

/** The least of 1, 2 or 5 times a power of ten that is not below the value. */
export function roundStep(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}

export const formatMsTick = (ms: number) => withoutZeros(formatMs(ms));

export function signed(value: number, format: (size: number) => string): string {
  return (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
}

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const SPELLINGS: [RegExp, string][] = [
  [/(?<=.)_ms$/, ""],
  [/_?gb_per_s$/, " GB/s"],
  [/_?gbit_per_s$/, " Gbit/s"],
  [/tflop_per_s$/, "TFLOP/s"],
  [/(?<=.)_bytes$/, ""],
  [/_(ps|ns)$/, " ($1)"],
  [/[_-]/g, " "],
  [/\bflop(s?)\b/, "FLOP$1"],
  [/\bhlo\b/, "HLO"],
  [/\bsql\b/, "SQL"],
  [/\bid\b/, "ID"],
];

/** Turns a declared name such as "self_ms" into a heading. The cells show the unit. */
export function titleOf(name: string): string {
  const words = SPELLINGS.reduce((s, [from, to]) => s.replace(from, to), name).trim();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** Drops the folders from a source location, leaving "model.py:88". */
export function shortSource(source: string): string {
  return /^\S+[:(]\d+/.test(source) ? source.replace(/^\S*\//, "") : source;
}

export function formatAge(unixSeconds: number): string {
  const seconds = Date.now() / 1000 - unixSeconds;
  if (Math.abs(seconds) < 60) return "just now";
  if (seconds > 0 && seconds < 3600) return `${plural(Math.floor(seconds / 60), "minute")} ago`;
  if (seconds > 0 && seconds < 86400) return `${plural(Math.floor(seconds / 3600), "hour")} ago`;
  return new Date(unixSeconds * 1000).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
}
