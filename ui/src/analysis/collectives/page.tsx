import { type Query, useAnalysis } from "../../api/query";
import { distinct, rowsOf, sumOf } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { formatCell, formatPercent } from "../../base/format";
import { useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { Select } from "../../widgets/controls";
import { Card, type Figure, Stats } from "../../widgets/layout";
import { Await, AwaitAnswer, Empty } from "../../widgets/states";
import { useStepsOfOneKind } from "../steps/step-card";
import { HeatMap } from "./heat-map";

const MEASURES = [
  ["communication_ms", "Exposed communication"],
  ["hidden_communication_ms", "Hidden communication"],
  ["compute_ms", "Compute"],
  ["idle_ms", "Idle"],
  ["duration_ms", "Step time"],
] as const;

function StepHeat({ answer }: { answer: Answer }) {
  const { measure } = useParams();
  const [column, label] = MEASURES.find(([name]) => name === measure) ?? MEASURES[0];
  const byDevice =
    distinct(rowsOf(answer, "steps"), "host").length === 1 &&
    distinct(rowsOf(answer, "device_steps"), "device").length > 1;
  const { rows, picker } = useStepsOfOneKind(rowsOf(answer, byDevice ? "device_steps" : "steps"));
  if (rows.length === 0) return null;
  const by = byDevice ? "device" : "host";
  const actions = (
    <>
      {picker}
      <Select label="Colour" value={column} choices={MEASURES} param="measure" />
    </>
  );
  return (
    <Card
      title={`By ${by} and step`}
      note={`A ${by} that spends little time in communication while the others spend much is the one they wait for.`}
      actions={actions}
    >
      <HeatMap steps={rows} by={by} column={column} label={label} />
    </Card>
  );
}

function Totals({ rows }: { rows: readonly Row[] }) {
  const total = (column: string) =>
    rows.some((row) => row[column] != null) ? sumOf(rows, column) : null;
  const [exposed, hidden, waiting] = [total("exposed_ms"), total("hidden_ms"), total("wait_ms")];
  const all = (exposed ?? 0) + (hidden ?? 0);
  const hiddenNote = all > 0 ? `${formatPercent((hidden ?? 0) / all)} of communication` : "";
  const waitingNote = waiting === null ? "needs several devices' profiles" : "within those two";
  const figures: Figure[] = [
    ["Exposed", formatCell(exposed, "ms"), "in steady steps, over all devices"],
    ["Hidden under compute", formatCell(hidden, "ms"), hiddenNote],
    ["Waiting for others", formatCell(waiting, "ms"), waitingNote],
    ["Executions", formatCell(total("count"), "integer")],
  ];
  return <Stats figures={figures} />;
}

function Collectives({ answer, steps }: { answer: Answer; steps: Query<Answer> }) {
  const rows = rowsOf(answer, "collectives");
  const severalHosts = distinct(rowsOf(steps.data, "steps"), "host").length > 1;
  return (
    <>
      {rows.length > 0 ? (
        <Totals rows={rows} />
      ) : (
        <Empty title="No collectives" icon="collectives">
          No device communicated in a steady step. For a job on several devices, capture a few steps
          after warm-up.
        </Empty>
      )}
      {(rows.length > 0 || severalHosts) && (
        <Await query={steps}>{(found) => <StepHeat answer={found} />}</Await>
      )}
      {Object.keys(answer.tables).map((table) => (
        <AnswerTable answer={answer} table={table} />
      ))}
    </>
  );
}

export function CollectivesPage() {
  const [steps, query] = [useAnalysis("steps"), useAnalysis("collectives")];
  return (
    <AwaitAnswer query={query}>{(answer) => <Collectives {...{ answer, steps }} />}</AwaitAnswer>
  );
}
