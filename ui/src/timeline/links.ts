import { snapshot } from "../api/client";
import { num, text } from "../api/rows";
import type { Row } from "../api/types";
import { NO_OP } from "../routing/chosen-op";
import { linkTo } from "../routing/route";

/** Links to a range of the timeline. Analyses give times from the host's first event. */
export function linkToTime(host: string, fromMs: number, toMs: number): string | undefined {
  return snapshot
    ? undefined
    : linkTo("timeline", { ...NO_OP, host, from_ms: fromMs, to_ms: toMs });
}

/** Links to the time of a row that has `host`, `start_ms` and `duration_ms`. */
export function linkToStep(row: Row): string | undefined {
  const start = num(row, "start_ms");
  return linkToTime(text(row, "host"), start, start + num(row, "duration_ms") + num(row, "gap_ms"));
}
