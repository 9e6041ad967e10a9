import { BarList } from "../charts/bar-list";
import { Card, Caveats, Stat } from "../components/layout";
import { Await, Empty } from "../components/states";
import { AnswerTable } from "../components/table";
import { formatMs, plural } from "../lib/format";
import { useAnalysis } from "../lib/query";
import { amount, distinct, rowsOf, sum, text } from "../lib/rows";
import type { Row } from "../lib/types";
import { linkToStep } from "../timeline/links";
import { timelineCell } from "./generic";

const timeOf = (rows: readonly Row[]) =>
  formatMs(sum(rows.map((row) => amount(row, "duration_ms"))));

function Summary({ compilations }: { compilations: readonly Row[] }) {
  const repeats = compilations.filter((row) => row.reason != null);
  const longest = [...compilations]
    .sort((a, b) => amount(b, "duration_ms") - amount(a, "duration_ms"))
    .slice(0, 8);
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
            value: amount(row, "duration_ms"),
            shown: formatMs(amount(row, "duration_ms")),
            note: `at ${formatMs(amount(row, "start_ms"))}`,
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
    <Await query={useAnalysis("compile")}>
      {(answer) => (
        <>
          <Caveats caveats={answer.caveats} />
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
    </Await>
  );
}
