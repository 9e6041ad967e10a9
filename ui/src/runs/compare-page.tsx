import { useMemo } from "preact/hooks";
import { routeOf } from "../api/client";
import { useQuery } from "../api/query";
import { distinct, plainColumn, rowsOf, text } from "../api/rows";
import type { Answer, Row } from "../api/types";
import { formatCell } from "../base/format";
import { linkTo, useParams } from "../routing/route";
import { DataTable } from "../table/table";
import { Flag } from "../widgets/controls";
import { Card, Caveats } from "../widgets/layout";
import { Await, Empty } from "../widgets/states";
import { chooseRuns, chosenRuns, distinguishing, linkToRun, runColor } from "./links";
import { type ChartedRun, Metrics } from "./metrics";
import { Attempts, Phase, runOf, useRuns } from "./phase";
import { averageCell, AVERAGES_NOTE, wrapped } from "./run-page";
import { inMetricOrder } from "./series";

/** Turns the answer, which has a row for each key and run, into a column for each run. */
function sideBySide(answer: Answer, count: number) {
  const long = rowsOf(answer, "config");
  const names = distinguishing(long.slice(0, count).map((row) => text(row, "run"))).map(
    (name, i) => `${i + 1}: ${name}`,
  );
  const rows = Array.from({ length: long.length / count }, (_, key): Row => {
    const values = long.slice(key * count, (key + 1) * count);
    const cells = names.map((name, i) => [name, values[i]?.value] as const);
    return { section: values[0]?.section, key: values[0]?.key, ...Object.fromEntries(cells) };
  });
  const columns = ["section", "key", ...names].map((name) => plainColumn(name));
  return { rows, spec: { columns } };
}

function Differences({ answer, count }: { answer: Answer; count: number }) {
  const { all } = useParams();
  const { rows, spec } = useMemo(() => sideBySide(answer, count), [answer, count]);
  if (rows.length === 0) {
    return (
      <Card title="Configuration">
        <Empty title="No difference" icon="check">
          These runs recorded the same configuration, software, hardware and source.
        </Empty>
      </Card>
    );
  }
  return (
    <DataTable
      id="config"
      title="Configuration"
      note={`${all ? "Every key" : "The keys on which the runs differ"}. Values are JSON.`}
      {...{ rows, spec }}
      verbatim
      pageSize={15}
      renderCell={(row, column) =>
        row[column] == null ? <i class="muted">not set</i> : wrapped(row, column)
      }
    />
  );
}

function RunTile({ run, index }: { run: ChartedRun; index: number }) {
  const row = runOf(run.details);
  return (
    <div class="stat run-tile">
      <span class="run-name">
        <i class="swatch" style={{ background: runColor(index) }} />
        <a class="clip" href={linkToRun(text(row, "path"))} title={text(row, "run")}>
          {run.name}
        </a>
      </span>
      <span class="muted">
        <Phase phase={text(row, "phase")} /> at step {formatCell(row?.step, "integer")}{" "}
        <Attempts run={row} />
      </span>
    </div>
  );
}

function Comparison(props: { paths: string[]; answers: Answer[]; refreshMs: number }) {
  const { paths, answers } = props;
  const { all } = useParams();
  const diff = useQuery<Answer>(routeOf("runs/diff", { path: paths, all }), props.refreshMs);
  const { runs, averages } = useMemo(() => {
    const rows = answers.flatMap((details) => rowsOf(details, "run"));
    const label = distinct(rows, "run").length === rows.length ? "run" : "path";
    const names = distinguishing(rows.map((row) => text(row, label)));
    const runs = answers.map((details, i) => ({ name: names[i] ?? "", details }));
    const averages = runs.flatMap(({ name, details }) =>
      rowsOf(details, "averages").map((row): Row => ({ name: row.name, run: name, ...row })),
    );
    return { runs, averages: inMetricOrder(averages) };
  }, [answers]);
  return (
    <>
      <div class="toolbar">
        <a class="button" href={linkTo("runs", chooseRuns(paths))}>
          Choose other runs
        </a>
        <Flag label="Show equal keys too" param="all" />
      </div>
      <div class="stats">
        {runs.map((run, index) => (
          <RunTile {...{ run, index }} />
        ))}
      </div>
      <Caveats caveats={answers.flatMap((details) => details.caveats)} />
      <Await query={diff}>{(answer) => <Differences answer={answer} count={paths.length} />}</Await>
      <Metrics runs={runs} refreshMs={props.refreshMs} />
      {averages.length > 0 && (
        <DataTable
          id="averages"
          note={`${AVERAGES_NOTE} Like the charts, of each run's first process.`}
          spec={answers[0]?.specs?.find(({ name }) => name === "averages")}
          rows={averages}
          renderCell={averageCell}
        />
      )}
    </>
  );
}

function Compared({ paths }: { paths: string[] }) {
  const { query, refreshMs } = useRuns(paths);
  return (
    <Await query={query}>{(answers) => <Comparison {...{ paths, answers, refreshMs }} />}</Await>
  );
}

export function ComparePage() {
  const paths = chosenRuns(useParams());
  // The key keeps an answer about some runs from being shown under the names of others.
  if (paths.length > 1) return <Compared key={JSON.stringify(paths)} paths={paths} />;
  return (
    <Empty title="Comparing takes two runs or more" icon="runs">
      Tick them in <a href={linkTo("runs", chooseRuns(paths))}>the list</a>.
    </Empty>
  );
}
