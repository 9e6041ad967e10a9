import { useEffect, useState } from "preact/hooks";
import { routeOf } from "../api/client";
import { useAnswers } from "../api/query";
import { num, rowsOf, text } from "../api/rows";
import type { Answer, Row } from "../api/types";
import { formatAge, UNKNOWN } from "../base/format";

const TIMES = ["created", "updated", "heartbeat", "started"];

export function Phase({ phase }: { phase: string }) {
  return (
    <span class="tag toned phase" data-phase={phase}>
      {phase || "starting"}
    </span>
  );
}

export function Attempts({ run }: { run?: Row }) {
  const count = num(run, "attempts");
  return count > 1 ? (
    <span class="tag" title="The job was started again, and resumed this run.">
      attempt {count}
    </span>
  ) : null;
}

export const ageOf = (iso: string) => (iso ? formatAge(Date.parse(iso) / 1000) : UNKNOWN);

/** In the tables of runs, shows a phase as a tag and a time as its age. */
export function runCell(row: Row, column: string) {
  const value = text(row, column);
  if (column === "phase" || column === "state") return <Phase phase={value} />;
  return TIMES.includes(column) ? <span title={value}>{ageOf(value)}</span> : undefined;
}

export const runOf = (details: Answer) => rowsOf(details, "run")[0];

/** A run that has just ended still counts, because its exit status arrives a moment later. */
const isLive = (run?: Row) =>
  (run?.phase ?? "active") === "active" ||
  (run?.phase === "ended" && Date.now() - Date.parse(text(run, "updated")) < 60_000);

/** Fetches runs and refreshes them. A finished run is refreshed seldom, in case it is resumed. */
export function useRuns(paths: readonly string[], process?: string) {
  const [refreshMs, setRefreshMs] = useState(30_000);
  const routes = paths.map((path) => routeOf("runs/show", { path, process, describe: 1 }));
  const query = useAnswers(routes, refreshMs);
  const live = query.data?.some((details) => isLive(runOf(details)));
  const pollsOften = live || !!query.error;
  useEffect(() => setRefreshMs(pollsOften ? 2000 : 30_000), [pollsOften]);
  return { query, refreshMs };
}
