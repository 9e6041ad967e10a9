import { linkTo, type Params, type Patch } from "../routing/route";

/** More runs than this would need colours that are hard to tell apart. */
export const MAX_COMPARED = 8;
const SLOTS = Array.from({ length: MAX_COMPARED }, (_, i) => `run${i + 1}`);

export const runColor = (index: number) => `var(--run-${index + 1})`;

export const linkToRun = (run: string) => linkTo("run", { run });

export function chosenRuns(params: Params): string[] {
  return SLOTS.flatMap((slot) => params[slot] ?? []);
}

export function chooseRuns(paths: readonly string[]): Patch {
  return Object.fromEntries(SLOTS.map((slot, i) => [slot, paths[i]]));
}
