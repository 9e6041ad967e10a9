import { useMemo } from "preact/hooks";
import { Select } from "../components/controls";
import { Icon } from "../components/icons";
import { Caveats } from "../components/layout";
import { Await, Empty } from "../components/states";
import { AnswerTable } from "../components/table";
import { routeOf } from "../lib/api";
import { plural } from "../lib/format";
import { useQuery } from "../lib/query";
import { linkTo, setParams, useParams } from "../lib/route";
import { amount, groupBy, rowsOf, text } from "../lib/rows";
import type { Answer, Row } from "../lib/types";
import { chooseRuns, chosenRuns, linkToRun, MOST_COMPARED } from "./links";
import { runCell } from "./phase";

const COLUMNS = ["run", "group", "phase", "step", "captures", "processes", "problems", "updated"];
// The prefix tells "no group" from "all groups" in the address.
const keyOf = (row: Row) => `=${text(row, "group")}`;
const groupName = (key: string) => key.slice(1) || "No group";

function RunName({ row }: { row: Row }) {
  const chosen = chosenRuns(useParams());
  const [name, path] = [text(row, "run"), text(row, "path")];
  const isChosen = chosen.includes(path);
  const others = chosen.filter((other) => other !== path);
  return (
    <span class="run-name">
      <input
        type="checkbox"
        aria-label={`Compare ${name}`}
        checked={isChosen}
        disabled={others.length === MOST_COMPARED}
        onChange={() => setParams(chooseRuns(isChosen ? others : [...others, path]))}
      />
      <a class="clip wide" href={linkToRun(path)} title={path}>
        {name}
      </a>
    </span>
  );
}

function cell(row: Row, column: string) {
  if (column === "run") return <RunName row={row} />;
  if (column === "problems" && amount(row, column) > 0) return <b class="worse">{row.problems}</b>;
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
  const phases = [...groupBy(rows, (row) => text(row, "phase") || "starting")];
  return (
    <>
      <div class="toolbar">
        <Select
          label="Group"
          value={group}
          choices={[
            ["", "All groups"],
            ...[...groups].map(
              ([key, runs]) => [key, `${groupName(key)} (${runs.length})`] as const,
            ),
          ]}
          onChange={(next) => setParams({ group: next, "runs.page": null })}
        />
        <span class="grow" />
        {chosen.length > 0 && (
          <button class="button" onClick={() => setParams(chooseRuns([]))}>
            Clear
          </button>
        )}
        {chosen.length < 2 ? (
          <span class="muted">Tick 2 to {MOST_COMPARED} runs to compare them.</span>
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
        note={`${phases.map(([phase, runs]) => `${runs.length.toLocaleString("en-US")} ${phase}`).join(", ")}. By group, newest first.`}
        columns={COLUMNS}
        pageSize={50}
        renderCell={cell}
      />
    </>
  );
}

export function RunsPage() {
  const query = useQuery<Answer>(routeOf("runs", { path: useParams().under, describe: 1 }), 3000);
  return (
    <Await query={query}>
      {(answer) => (
        <>
          <Caveats caveats={answer.caveats} />
          <RunList answer={answer} />
        </>
      )}
    </Await>
  );
}
