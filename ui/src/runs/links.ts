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

/** Drops the long start and end that all names share, so that what differs is not cut off. */
export function distinguishing(names: readonly string[]): string[] {
  const LONG = 10;
  const words = names.map((name) => name.split(/(?<=[-_/. ])/));
  const fewest = Math.min(...words.map(({ length }) => length));
  const shared = (at: number) => words.every((own) => own.at(at) === words[0]?.at(at));
  let [start, end] = [0, 0];
  while (start < fewest - 1 && shared(start)) start++;
  while (start + end < fewest - 1 && shared(-end - 1)) end++;
  const brief = (part: string[]) => (part.join("").length > LONG ? "…" : part.join(""));
  return words.map(
    (own) =>
      brief(own.slice(0, start)) +
      own.slice(start, own.length - end).join("") +
      brief(own.slice(own.length - end)),
  );
}
