import { amount, rowsOf, text } from "../lib/rows";
import type { Answer } from "../lib/types";
import type { Segment, Timeline } from "./types";

/** Puts the table `chain` on the shared clock, and on the rows that it names. */
export function segmentsOf(answer: Answer, timeline: Timeline): Segment[] {
  const starts = new Map(timeline.hosts.map(({ host, start_ps }) => [host, start_ps]));
  const rows = new Map<string, number>();
  timeline.rows.forEach(({ host, group, name, recorded }, id) => {
    const track = group === "Host" ? (name ?? "") : `${group} ${name ?? ""}`;
    if (recorded) rows.set(`${timeline.hosts[host]?.host}\n${track}`, id);
  });
  return rowsOf(answer, "chain").map((link) => {
    const start = (starts.get(text(link, "host")) ?? 0) + amount(link, "start_ms") * 1e9;
    const row = rows.get(`${text(link, "host")}\n${text(link, "track")}`) ?? -1;
    return {
      start,
      end: start + amount(link, "duration_ms") * 1e9,
      row,
      name: text(link, "name"),
      side: text(link, "side"),
    };
  });
}
