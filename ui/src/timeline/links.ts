import { snapshot } from "../lib/api";
import { NO_OP } from "../lib/op";
import { linkTo } from "../lib/route";
import { amount, text } from "../lib/rows";
import type { Row } from "../lib/types";

/** To a range of the timeline, in milliseconds from a host's first event, as analyses give it. */
export function linkToTime(host: string, fromMs: number, toMs: number): string | undefined {
  return snapshot
    ? undefined
    : linkTo("timeline", { ...NO_OP, host, from_ms: fromMs, to_ms: toMs });
}

/** Takes a row with `host`, `start_ms` and `duration_ms`. */
export function linkToStep(row: Row): string | undefined {
  const start = amount(row, "start_ms");
  return linkToTime(
    text(row, "host"),
    start,
    start + amount(row, "duration_ms") + amount(row, "gap_ms"),
  );
}
