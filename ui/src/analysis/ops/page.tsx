import { useMemo } from "preact/hooks";
import { useAnalysis } from "../../api/query";
import { rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { chooseOp } from "../../routing/chosen-op";
import { go, linkTo, pick, useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { SearchBox, Segmented } from "../../widgets/controls";
import { Card } from "../../widgets/layout";
import { Empty } from "../../widgets/states";
import { Options, STEP_OPTIONS } from "../options";
import { AwaitSelection, useCoverage } from "../selection";
import { FlameGraph } from "./flame-graph";
import { OpTree } from "./tree";

const COLUMNS = "category scope source input_shapes count self_ms share per_step_ms flops bytes";

/** In a group, a column that does not define it is null. That is no part of an op's key. */
const withoutProgram = (row: Row): Row =>
  Object.fromEntries(Object.entries(row).filter(([column]) => column !== "program"));

function Table({ answer }: { answer: Answer }) {
  const { by } = useParams();
  const rows = useMemo(
    () => rowsOf(answer, "ops").map(by ? withoutProgram : (row) => row),
    [answer],
  );
  return (
    <>
      <AnswerTable
        answer={answer}
        table="ops"
        rows={rows}
        covers={useCoverage()}
        pageSize={50}
        scrollsToOp
        note="Most self time first, summed over devices. Per step is of one device in a steady step. Choose an op to follow it through the other pages."
        columns={`op ${by === "framework-op" ? "framework_op " : ""}${COLUMNS}`}
      />
      <AnswerTable answer={answer} table="unclaimed" title="Work of no op" />
    </>
  );
}

function Flame({ answer }: { answer: Answer }) {
  const ops = useAnalysis("ops").data;
  // A stack has only names, so look the op up in the table `ops` to get its program and scope.
  const opOf = (stack: string[]) => {
    const named = rowsOf(ops, "ops").filter((row) => row.op === stack.at(-1));
    const path = stack.slice(0, -1).join("/");
    const fitting = named.filter(
      (row) => [text(row, "program"), text(row, "scope")].filter(Boolean).join("/") === path,
    );
    return chooseOp(
      // A frame joins the ops of one scope, whatever their source.
      fitting.length > 1
        ? { op: stack.at(-1), program: fitting[0]?.program, scope: fitting[0]?.scope ?? "(none)" }
        : (fitting[0] ?? (named.length === 1 ? named[0] : undefined) ?? { op: stack.at(-1) }),
    );
  };
  return (
    <Card
      title="Flame graph"
      covers={useCoverage() === "whole capture" ? "steady steps" : "chosen steps"}
      note="Device time; of communication, only the exposed part. Click a frame to zoom, and one above it to go back."
      actions={<SearchBox label="Highlight" />}
    >
      <FlameGraph stacks={rowsOf(answer, "stacks")} opOf={opOf} />
    </Card>
  );
}

const VIEWS = [
  { view: "table", label: "Table", analysis: "ops", options: ["by", "side"], Show: Table },
  {
    view: "tree",
    label: "Tree",
    analysis: "tree",
    options: ["by"],
    Show: ({ answer }: { answer: Answer }) => <OpTree nodes={rowsOf(answer, "tree")} />,
  },
  { view: "flame", label: "Flame graph", analysis: "stacks", options: ["by"], Show: Flame },
] as const;

function View({ analysis, options, Show }: (typeof VIEWS)[number]) {
  return (
    <AwaitSelection
      table={analysis}
      query={useAnalysis(analysis, pick(useParams(), [...options, ...STEP_OPTIONS]))}
    >
      {(answer) => (
        <>
          {rowsOf(answer, analysis).length === 0 && (
            <Empty title="No ops" icon="ops">
              No op was recorded on this side. Check that the capture covers some steps.
            </Empty>
          )}
          {(analysis === "ops" || rowsOf(answer, analysis).length > 0) && <Show answer={answer} />}
        </>
      )}
    </AwaitSelection>
  );
}

export function OpsPage() {
  const params = useParams();
  const current = VIEWS.find(({ view }) => view === params.view) ?? VIEWS[0];
  return (
    <>
      <Options analysis={current.analysis} names={[...current.options, ...STEP_OPTIONS]}>
        <Segmented
          label="View"
          value={current.view}
          choices={VIEWS.map(({ view, label }) => [view, label])}
          onChange={(view) => go(linkTo("ops", { view, ...pick(params, STEP_OPTIONS) }))}
        />
      </Options>
      <View key={current.view} {...current} />
    </>
  );
}
