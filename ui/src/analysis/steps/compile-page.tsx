import { useAnalysis } from "../../api/query";
import { distinct, num, rowsOf, sumOf, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { highestFirst } from "../../base/collections";
import { formatMs, plural } from "../../base/format";
import { BarList } from "../../charts/bar-list";
import { AnswerTable } from "../../table/table";
import { linkToStep } from "../../timeline/links";
import { Card, Stat } from "../../widgets/layout";
import { AwaitAnswer, Empty } from "../../widgets/states";
import { timelineCell } from "../generic-page";

const timeOf = (rows: readonly Row[]) => formatMs(sumOf(rows, "duration_ms"));

function Summary({ compilations }: { compilations: readonly Row[] }) {
  const repeats = compilations.filter((row) => row.reason != null);
  const longest = highestFirst(compilations, (row) => num(row, "duration_ms")).slice(0, 8);
  return (
    <>
      <div class="stats">
        <Stat
          label="Compile time"
          value={timeOf(compilations)}
          note={`over ${plural(distinct(compilations, "host").length, "host")}`}
        />
        <Stat
          label="Compilations"
          value={String(compilations.length)}
          note={`of ${plural(distinct(compilations, "program").length, "program")}`}
        />
        <Stat
          label="Recompilations"
          value={String(repeats.length)}
          note={repeats.length > 0 ? `taking ${timeOf(repeats)}` : "none was seen"}
        />
      </div>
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

export function CompilePage() {
  return (
    <AwaitAnswer query={useAnalysis("compile")}>
      {(answer) => (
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
      )}
    </AwaitAnswer>
  );
}
