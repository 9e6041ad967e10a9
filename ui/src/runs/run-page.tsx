import { useMemo } from "preact/hooks";
import { num, numOrNull, rowsOf, text } from "../api/rows";
import type { Answer, Row } from "../api/types";
import { formatCell, UNKNOWN } from "../base/format";
import { useRunCapture } from "../captures/capture-button";
import { linkTo, linkToCapture, useParams } from "../routing/route";
import { AnswerTable } from "../table/table";
import { Select } from "../widgets/controls";
import { Caveats, type Figure, Stats } from "../widgets/layout";
import { Await, Empty } from "../widgets/states";
import { Goodput } from "./goodput";
import { Metrics } from "./metrics";
import { ageOf, Attempts, Phase, runCell, runOf, useRuns } from "./phase";
import { canOpen, formatMetric, inMetricOrder, metricOf } from "./series";

function captureCell(row: Row, column: string) {
  if (column === "first_step" || column === "last_step") return text(row, column) || undefined;
  if (column !== "capture" || !canOpen(row)) return runCell(row, column);
  return <a href={linkToCapture("overview", text(row, "path"))}>{row.capture}</a>;
}

export function averageCell(row: Row, column: string) {
  if (!["last", "median", "mean", "min", "max"].includes(column)) return undefined;
  const value = numOrNull(row, column);
  if (value !== null)
    return <span title={String(value)}>{formatMetric(metricOf(row), value, 4)}</span>;
  return column === "last" && num(row, "nonfinite") > 0 ? (
    <span class="worse">not finite</span>
  ) : undefined;
}

export const AVERAGES_NOTE =
  "Over the whole run, without superseded steps, profiled or warm-up timings, or values that are not finite. A rate's mean is total work over total time.";

export const wrapped = (row: Row, column: string) => <span class="wrapped">{row[column]}</span>;

function problemCell(row: Row, column: string) {
  if (column === "message") return wrapped(row, column);
  return column === "last" ? ageOf(text(row, column)) : undefined;
}

const figuresOf = (run?: Row): Figure[] => [
  ["Step", formatCell(run?.step, "integer")],
  ["Processes", formatCell(run?.processes, "integer")],
  ["Complete captures", formatCell(run?.captures, "integer")],
  ["Started", ageOf(text(run, "created")), "", text(run, "created")],
  ["Last heartbeat", ageOf(text(run, "updated")), "", text(run, "updated")],
];

/** Why the newest attempt ended, if it did not complete. */
function Reason({ details }: { details: Answer }) {
  const { phase, reason } = rowsOf(details, "attempts").at(-1) ?? {};
  if (!reason || phase === "completed" || phase === "active") return null;
  return (
    <p class="run-reason" aria-label="Why it ended">
      {reason}
    </p>
  );
}

function Heading({ details }: { details: Answer }) {
  const run = runOf(details);
  const { form, outcome } = useRunCapture(text(run, "path"), run?.phase === "active");
  const group = text(run, "group");
  return (
    <section class="run-heading" aria-label="Run">
      <header class="toolbar">
        <h2 class="clip" title={text(run, "path")}>
          {run?.run}
        </h2>
        <Phase phase={text(run, "phase")} />
        <Attempts run={run} />
        {run?.trouble && (
          <a class="worse" href={linkToCapture("overview", text(run, "path"))}>
            {run.trouble}: see which rank and where
          </a>
        )}
        {group && <a href={linkTo("runs", { group: `=${group}` })}>{group}</a>}
        <span class="grow" />
        {form}
      </header>
      <Reason details={details} />
      {outcome}
    </section>
  );
}

function Run({ details, refreshMs }: { details: Answer; refreshMs: number }) {
  const run = runOf(details);
  const processes = rowsOf(details, "processes");
  const process = useParams().process ?? text(processes[0], "process");
  const runs = useMemo(() => [{ name: text(run, "run"), details }], [details]);
  const averages = useMemo(() => inMetricOrder(rowsOf(details, "averages")), [details]);
  const picker = processes.length > 1 && (
    <Select
      label="Process"
      value={process}
      choices={processes.map((row) => [
        text(row, "process"),
        `${row.process} on ${row.host ?? UNKNOWN}`,
      ])}
      param="process"
    />
  );
  return (
    <>
      <Heading details={details} />
      <Stats figures={figuresOf(run)} />
      <Caveats caveats={details.caveats} />
      <AnswerTable answer={details} table="problems" pageSize={5} renderCell={problemCell} />
      <Goodput answer={details} />
      <Metrics runs={runs} refreshMs={refreshMs} actions={picker} />
      <AnswerTable answer={details} table="captures" pageSize={10} renderCell={captureCell} />
      <AnswerTable
        answer={details}
        table="averages"
        rows={averages}
        note={AVERAGES_NOTE + (picker ? ` Of process ${process}.` : "")}
        renderCell={averageCell}
      />
      <AnswerTable answer={details} table="processes" pageSize={10} renderCell={runCell} />
      {rowsOf(details, "attempts").length > 1 && (
        <>
          <AnswerTable answer={details} table="attempts" pageSize={10} renderCell={runCell} />
          <AnswerTable
            answer={details}
            table="earlier_config"
            title="Earlier configuration"
            pageSize={10}
          />
        </>
      )}
      <AnswerTable
        answer={details}
        table="config"
        title="Configuration"
        note="The job's own, then its software, hardware and source. Values are JSON."
        columns="section key value"
        renderCell={(row, column) => (column === "value" ? wrapped(row, column) : undefined)}
      />
    </>
  );
}

export function RunPage() {
  const { run, process } = useParams();
  const { query, refreshMs } = useRuns(run ? [run] : [], process);
  if (!run) {
    return (
      <Empty title="No run is chosen" icon="runs">
        Choose one from <a href={linkTo("runs")}>the list</a>.
      </Empty>
    );
  }
  return (
    <Await query={query}>{([details]) => details && <Run {...{ details, refreshMs }} />}</Await>
  );
}
