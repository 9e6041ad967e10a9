import { useEffect, useMemo, useRef } from "preact/hooks";
import { useAnalysis } from "../lib/query";
import { useParams } from "../lib/route";
import { amount, groupBy, least, most, rowsOf, sum, text } from "../lib/rows";
import type { Answer } from "../lib/types";
import type { Segment, Span, Timeline } from "./types";
import { lengthOf } from "./view";

/** Puts the table `chain` on the shared clock, and on the rows that it names. */
function segmentsOf(answer: Answer, timeline: Timeline): Segment[] {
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

/** The path that the address asks for: "median" or "STEP:KIND". `show` is called when it arrives. */
export function useCriticalPath(
  timeline: Timeline,
  show: (span: Span, busiestRow: number) => void,
) {
  const { critical, view } = useParams();
  const [, steps, kind] = /^(-?\d+):(.*)$/.exec(critical ?? "") ?? [];
  const query = useAnalysis(critical ? "critical-path" : null, { steps, kind });
  const path = useMemo(() => query.data && segmentsOf(query.data, timeline), [query.data]);
  // A link that has a view of its own keeps it.
  const restoring = useRef(!!critical && !!view);
  useEffect(() => {
    if (!path?.length) return;
    const timeOn = ([, segments]: [number, Segment[]]) => sum(segments.map(lengthOf));
    const [busiest] = [...groupBy(path, ({ row }) => row)].sort((a, b) => timeOn(b) - timeOn(a));
    const span = {
      start: least(path.map(({ start }) => start)),
      end: most(path.map(({ end }) => end)),
    };
    if (!restoring.current) show(span, busiest?.[0] ?? -1);
    restoring.current = false;
  }, [path]);
  return { query, path };
}
