import { useMemo } from "preact/hooks";
import { routeOf } from "../api/client";
import { useQuery } from "../api/query";
import { num, rowsOf, text } from "../api/rows";
import type { Answer, Row } from "../api/types";
import { groupBy, toggleItem } from "../base/collections";
import { formatCount, plural } from "../base/format";
import { linkTo, setParams, useParams } from "../routing/route";
import { AnswerTable } from "../table/table";
import { Button, type Choice, Select } from "../widgets/controls";
import { Icon } from "../widgets/icons";
import { AwaitAnswer, Empty } from "../widgets/states";
import { chooseRuns, chosenRuns, linkToRun, MAX_COMPARED } from "./links";
import { runCell } from "./phase";

const COLUMNS = "run group phase trouble step captures processes problems updated";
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
      <a class="clip wide" href={linkToRun(path)} title={path}>
        {name}
      </a>
    </span>
  );
}

function cell(row: Row, column: string) {
  if (column === "run") return <RunName row={row} />;
  if (column === "problems" && num(row, column) > 0) return <b class="worse">{row.problems}</b>;
  return runCell(row, column);
}

function RunList({ answer }: { answer: Answer }) {
  const params = useParams();
  const chosen = chosenRuns(params);
  const groups = useMemo(() => groupBy(rowsOf(answer, "runs"), keyOf), [answer]);
  const group = groups.has(params.group ?? "") ? (params.group ?? "") : "";
  const rows = useMemo(() => groups.get(group) ?? [...groups.values()].flat(), [groups, group]);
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
        note={`${phases.map(([phase, runs]) => `${formatCount(runs.length)} ${phase}`).join(", ")}. By group, newest first.`}
        columns={COLUMNS}
        pageSize={50}
        renderCell={cell}
      />
    </>
  );
}

export function RunsPage() {
  const query = useQuery<Answer>(routeOf("runs", { path: useParams().under, describe: 1 }), 3000);
  return <AwaitAnswer query={query}>{(answer) => <RunList answer={answer} />}</AwaitAnswer>;
}
