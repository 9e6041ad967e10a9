import { distinct, num, rowsOf, sumOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { highestFirst } from "../../base/collections";
import { formatMs, plural } from "../../base/format";
import { BarList } from "../../charts/bar-list";
import { AnswerTable } from "../../table/table";
import { linkToStep } from "../../timeline/links";
import { Card, type Figure, Stats } from "../../widgets/layout";
import { Empty } from "../../widgets/states";
import { timelineCell } from "../generic-page";
import { pageOf } from "../page";

const timeOf = (rows: readonly Row[]) => formatMs(sumOf(rows, "duration_ms"));

function Summary({ compilations }: { compilations: readonly Row[] }) {
  const repeats = compilations.filter((row) => row.reason != null);
  const longest = highestFirst(compilations, (row) => num(row, "duration_ms")).slice(0, 8);
  const count = (column: string) => plural(distinct(compilations, column).length, column);
  const repeatTime = repeats.length > 0 ? `taking ${timeOf(repeats)}` : "none was seen";
  const figures: Figure[] = [
    ["Compile time", timeOf(compilations), `over ${count("host")}`],
    ["Compilations", String(compilations.length), `of ${count("program")}`],
    ["Recompilations", String(repeats.length), repeatTime],
  ];
  return (
    <>
      <Stats figures={figures} />
      <Card title="Longest compilations">
        <BarList
          bars={longest.map((row) => ({
            label: text(row, "program") || "(unnamed)",
            value: num(row, "duration_ms"),
            shown: formatMs(num(row, "duration_ms")),
            note: `at ${formatMs(num(row, "start_ms"))}`,
            color: "var(--compile)",
            href: linkToStep(row),
          }))}
        />
      </Card>
    </>
  );
}

function Compilations({ answer }: { answer: Answer }) {
  return (
    <>
      {rowsOf(answer, "compilations").length > 0 ? (
        <Summary compilations={rowsOf(answer, "compilations")} />
      ) : (
        <Empty title="No compilation was recorded" icon="compile">
          To see what compiling costs, start the capture before the first step.
        </Empty>
      )}
      {Object.keys(answer.tables).map((table) => (
        <AnswerTable answer={answer} table={table} pageSize={15} renderCell={timelineCell} />
      ))}
    </>
  );
}

export const CompilePage = pageOf("compile", Compilations);
