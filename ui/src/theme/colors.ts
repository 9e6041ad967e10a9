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

/** Hue and saturation. Teal and amber look brighter than the others at the same saturation. */
const TONES = new Map<string, readonly [number, number]>([
  ["compute", [219, 80]],
  ["communication", [268, 70]],
  ["copy", [170, 46]],
  ["input", [38, 80]],
  ["compile", [338, 72]],
]);
const PLAIN_HUES = [205, 150, 110, 18, 235, 190, 45, 290];

/**
 * An event has the hue of its activity, or a muted one, and its name sets the shade. `strong` adds
 * contrast, for marks that are too thin to hold text.
 */
export function eventColor(
  name: string,
  activity: string | null,
  theme: Theme,
  strong = false,
): string {
  const seed = hash(name);
  const tone = TONES.get(activity ?? "");
  const [hue, saturation] = tone
    ? [tone[0] + (seed % 5) * 4 - 8, tone[1]]
    : [PLAIN_HUES[seed % PLAIN_HUES.length], 30];
  const shade = ((seed >>> 8) % 4) * 3;
  return theme === "dark"
    ? `hsl(${hue} ${saturation * 0.75}% ${(tone ? 35 : 31) + shade + (strong ? 16 : 0)}%)`
    : `hsl(${hue} ${saturation}% ${(tone ? 67 : 73) + shade - (strong ? 16 : 0)}%)`;
}
