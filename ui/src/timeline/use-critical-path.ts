import { useEffect, useMemo, useRef } from "preact/hooks";
import { useAnalysis } from "../api/query";
import { num, rowsOf, text } from "../api/rows";
import type { Answer } from "../api/types";
import { groupBy, maxBy, maxOf, minOf, sum } from "../base/collections";
import { useParams } from "../routing/route";
import type { Segment, Span, Timeline } from "./types";
import { lengthOf } from "./view";

/** Converts the rows of the table `chain` to the shared clock, and finds their timeline rows. */
function segmentsOf(answer: Answer, timeline: Timeline): Segment[] {
  const starts = new Map(timeline.hosts.map(({ host, start_ps }) => [host, start_ps]));
  const rows = new Map<string, number>();
  timeline.rows.forEach(({ host, group, name, recorded }, id) => {
    const track = group === "Host" ? (name ?? "") : `${group} ${name ?? ""}`;
    if (recorded) rows.set(`${timeline.hosts[host]?.host}\n${track}`, id);
  });
  return rowsOf(answer, "chain").map((link) => {
    const start = (starts.get(text(link, "host")) ?? 0) + num(link, "start_ms") * 1e9;
    const row = rows.get(`${text(link, "host")}\n${text(link, "track")}`) ?? -1;
    return {
      start,
      end: start + num(link, "duration_ms") * 1e9,
      row,
      name: text(link, "name"),
      side: text(link, "side"),
    };
  });
}

/** Fetches the path in the address, "median" or "STEP:KIND", and calls `show` when it arrives. */
export function useCriticalPath(
  timeline: Timeline,
  show: (span: Span, busiestRow: number) => void,
) {
  const { critical, view } = useParams();
  const [, steps, kind] = /^(-?\d+):(.*)$/.exec(critical ?? "") ?? [];
  const query = useAnalysis(critical ? "critical-path" : null, { steps, kind });
  const path = useMemo(() => query.data && segmentsOf(query.data, timeline), [query.data]);
  // Do not zoom to the path if the link already names a view.
  const restoring = useRef(!!critical && !!view);
  useEffect(() => {
    if (!path?.length) return;
    const byRow = [...groupBy(path, ({ row }) => row)];
    const [busiestRow] = maxBy(byRow, ([, segments]) => sum(segments.map(lengthOf)));
    const span = {
      start: minOf(path.map(({ start }) => start)),
      end: maxOf(path.map(({ end }) => end)),
    };
    if (!restoring.current) show(span, busiestRow);
    restoring.current = false;
  }, [path]);
  return { query, path };
}
