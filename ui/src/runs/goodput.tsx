import { num, rowsOf, sumOf, text } from "../api/rows";
import type { Answer, Row } from "../api/types";
import { highestFirst } from "../base/collections";
import { formatMs, formatPercent, titleOf } from "../base/format";
import { BarList } from "../charts/bar-list";
import { AnswerTable } from "../table/table";
import { Card } from "../widgets/layout";

const SMALLEST_SHARE = 0.0005;

function formatSeconds(seconds: number): string {
  if (seconds >= 7200) return `${(seconds / 3600).toFixed(1)} h`;
  return seconds >= 120 ? `${(seconds / 60).toFixed(1)} min` : formatMs(seconds * 1000);
}

const pauseCell = (row: Row, column: string) =>
  column === "seconds" ? formatSeconds(num(row, column)) : undefined;

/** Where a run's wall time went. It shows nothing for a run that has taken no step. */
export function Goodput({ answer }: { answer: Answer }) {
  const classes = rowsOf(answer, "goodput");
  const productive = classes.find((row) => row.class === "productive");
  if (!productive || num(productive, "seconds") === 0) return null;
  const lost = classes.filter((row) => row !== productive && num(row, "share") >= SMALLEST_SHARE);
  const bars = [productive, ...highestFirst(lost, (row) => num(row, "seconds"))].map((row) => ({
    label: row.class === "start-up" ? "Start-up" : titleOf(text(row, "class")),
    value: num(row, "share"),
    shown: formatSeconds(num(row, "seconds")),
    note: formatPercent(num(row, "share")),
    color: row === productive ? "var(--good)" : "var(--input)",
  }));
  const wall = formatSeconds(sumOf(classes, "seconds"));
  return (
    <>
      <Card
        title="Goodput"
        covers="whole run"
        note={`${formatPercent(num(productive, "share"))} of ${wall} went to steps that were kept.`}
      >
        <BarList whole={1} bars={bars} />
      </Card>
      <AnswerTable answer={answer} table="slow_processes" pageSize={5} />
      <AnswerTable answer={answer} table="pauses" pageSize={5} renderCell={pauseCell} />
    </>
  );
}
