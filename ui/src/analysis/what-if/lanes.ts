// Arranges the rows of the table `schedule` for drawing.

import { distinct, num, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { groupBy } from "../../base/collections";

/** Bars that follow one another in time. */
export interface Lane {
  track: string;
  bars: Row[];
}

/** One version of one host's step. */
export interface Step {
  version: string;
  duration: number;
  lanes: Lane[];
}

export const startOf = (bar: Row) => num(bar, "start_ms");
export const endOf = (bar: Row) => startOf(bar) + num(bar, "duration_ms");

/** Times are whole picoseconds, so a smaller overlap comes from rounding. */
const ROUNDING_MS = 0.5e-9;

/** A track whose work overlaps, such as a pool of CPU threads, needs several lanes. */
function lanesOf(track: string, bars: readonly Row[]): Lane[] {
  const lanes: Row[][] = [];
  for (const bar of bars) {
    const free = lanes.find((lane) => endOf(lane.at(-1) ?? {}) <= startOf(bar) + ROUNDING_MS);
    if (free) free.push(bar);
    else lanes.push([bar]);
  }
  return (lanes.length > 0 ? lanes : [[]]).map((bars) => ({ track, bars }));
}

/** Each version has all of its host's tracks, even one that a change has emptied. */
export function stepsByHost(rows: readonly Row[]): [host: string, steps: Step[]][] {
  return [...groupBy(rows, (row) => text(row, "host"))].map(([host, ofHost]) => {
    const bars = ofHost.filter((row) => row.part !== "step");
    const stepOf = (whole: Row): Step => ({
      version: text(whole, "version"),
      duration: num(whole, "duration_ms"),
      lanes: distinct(bars, "track").flatMap((track) =>
        lanesOf(
          track,
          bars.filter((bar) => bar.version === whole.version && text(bar, "track") === track),
        ),
      ),
    });
    return [host, ofHost.filter((row) => row.part === "step").map(stepOf)];
  });
}
