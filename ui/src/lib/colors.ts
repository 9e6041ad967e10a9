import type { Theme } from "./theme";

/** The parts of a step, in the order in which they stack. The style sheet has their colours. */
export const PARTS = ["compute", "communication", "copy", "input", "compile", "other"] as const;

export function partColor(part: string): string {
  return `var(--${(PARTS as readonly string[]).includes(part) ? part : "other"})`;
}

function hash(name: string): number {
  let value = 2166136261;
  for (let i = 0; i < name.length; i++) value = Math.imul(value ^ name.charCodeAt(i), 16777619);
  return (value ^ (value >>> 15)) >>> 0;
}

const HUES = new Map([
  ["compute", 219],
  ["communication", 272],
  ["copy", 172],
  ["input", 38],
  ["compile", 338],
]);
const PLAIN_HUES = [205, 150, 95, 20, 240, 190, 55, 300];

/** An activity has its part's hue, and names differ in shade. The rest are muted. */
export function eventColor(name: string, activity: string | null, theme: Theme): string {
  const seed = hash(name);
  const hue = HUES.get(activity ?? "");
  const shade = ((seed >>> 8) % 4) * 3.5;
  const dark = theme === "dark";
  return hue === undefined
    ? `hsl(${PLAIN_HUES[seed % PLAIN_HUES.length]} ${dark ? 22 : 32}% ${(dark ? 30 : 70) + shade}%)`
    : `hsl(${hue + (seed % 5) * 5 - 10} ${dark ? 55 : 76}% ${(dark ? 35 : 66) + shade}%)`;
}
