import { useMemo } from "preact/hooks";
import { routeOf } from "../api/client";
import { useQuery } from "../api/query";
import { num, rowsOf, text } from "../api/rows";
import type { Answer, Row } from "../api/types";
import { groupBy, toggleItem } from "../base/collections";
import { formatCount, plural } from "../base/format";
import { linkTo, listOf, setParams, useParams } from "../routing/route";
import { AnswerTable } from "../table/table";
import { Button, type Choice, Select, TextField } from "../widgets/controls";
import { Icon } from "../widgets/icons";
import { AwaitAnswer, Empty } from "../widgets/states";
import { chooseRuns, chosenRuns, linkToRun, MAX_COMPARED } from "./links";
import { Attempts, runCell } from "./phase";
import { formatMetric } from "./series";

const COLUMNS = ["run", "group", "phase", "trouble", "step"];
const LATER_COLUMNS = ["captures", "processes", "problems", "updated"];
// In the address, "=" means the runs without a group, and no value means all runs.
const keyOf = (row: Row) => `=${text(row, "group")}`;
const groupName = (key: string) => key.slice(1) || "No group";

function RunName({ row }: { row: Row }) {
  const chosen = chosenRuns(useParams());
  const [name, path] = [text(row, "run"), text(row, "path")];
  const isChosen = chosen.includes(path);

  return (
    <span class="run-name">
      <input
        type="checkbox"
        aria-label={`Compare ${name}`}
        checked={isChosen}
        disabled={!isChosen && chosen.length === MAX_COMPARED}
        onChange={() => setParams(chooseRuns(toggleItem(chosen, path)))}
      />
      <a class="clip wide tail" href={linkToRun(path)} title={path}>
        <bdi>{name}</bdi>
      </a>
      <Attempts run={row} />
    </span>
  );
}

function cell(row: Row, column: string) {
  if (column === "run") return <RunName row={row} />;
  if (column === "problems" && num(row, column) > 0) return <b class="worse">{row.problems}</b>;
  const value = row[column];
  // A sweep's settings and losses often differ only beyond the usual three digits.
  if (typeof value === "number" && !Number.isInteger(value))
    return formatMetric({ name: column, kind: "" }, value);
  return runCell(row, column);
}

function RunList({ answer }: { answer: Answer }) {
  const params = useParams();
  const chosen = chosenRuns(params);
  const groups = useMemo(() => groupBy(rowsOf(answer, "runs"), keyOf), [answer]);
  const group = groups.has(params.group ?? "") ? (params.group ?? "") : "";
  const rows = useMemo(() => groups.get(group) ?? [...groups.values()].flat(), [groups, group]);
  const spec = answer.specs?.[0]?.columns.map(({ name }) => name) ?? [];
  const added = spec.slice(spec.indexOf("path") + 1);
  if (rows.length === 0 && params.where) return <Empty title="No run passes" icon="search" />;
  if (rows.length === 0) {
    return (
      <Empty title="No run yet" icon="runs">
        Call <code>stepscope.init(name, root=...)</code> in a job, with a root that is served here,
        and its run appears by itself.
      </Empty>
    );
  }
  const choices = [...groups].map(([key, runs]): Choice => [
    key,
    `${groupName(key)} (${runs.length})`,
  ]);
  const phases = [...groupBy(rows, (row) => text(row, "phase") || "starting")];
  return (
    <>
      <div class="toolbar">
        <Select
          label="Group"
          value={group}
          choices={[["", "All groups"], ...choices]}
          onChange={(next) => setParams({ group: next, "runs.page": null })}
        />
        <span class="grow" />
        {chosen.length > 0 && <Button label="Clear" onClick={() => setParams(chooseRuns([]))} />}
        {chosen.length < 2 ? (
          <span class="muted">Tick 2 to {MAX_COMPARED} runs to compare them.</span>
        ) : (
          <a class="button primary" href={linkTo("compare", chooseRuns(chosen))}>
            <Icon name="diff" />
            Compare {chosen.length} runs
          </a>
        )}
      </div>
      <AnswerTable
        answer={answer}
        table="runs"
        rows={rows}
        title={plural(rows.length, "run")}
        note={`${phases.map(([phase, runs]) => `${formatCount(runs.length)} ${phase}`).join(", ")}. By group, newest first. Click a heading to rank them.`}
        columns={[...COLUMNS, ...added, ...LATER_COLUMNS]}
        pageSize={50}
        renderCell={cell}
      />
    </>
  );
}

const itemsOf = (text?: string) => listOf(text).map((item) => item.trim());

export function RunsPage() {
  const { under, show, where } = useParams();
  const route = routeOf("runs", {
    path: under,
    show: itemsOf(show),
    where: itemsOf(where),
    describe: 1,
  });
  // A column of metrics reads every run's records.
  const query = useQuery<Answer>(route, show || where ? 15_000 : 3000);
  return (
    <>
      <div class="toolbar">
        <TextField
          label="Add columns"
          param="show"
          example="lr, min:loss, goodput"
          hint="Settings, goodput, or metrics with min:, max:, mean:, median: or last:."
          wide
        />
        <TextField label="Only where" param="where" example="loss<2.5, model=llama*" wide />
      </div>
      <AwaitAnswer query={query}>{(answer) => <RunList answer={answer} />}</AwaitAnswer>
    </>
  );
}
