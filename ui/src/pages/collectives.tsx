import { HeatMap } from "../charts/heat-map";
import { Select } from "../components/controls";
import { Card, Caveats, Stat } from "../components/layout";
import { Await, Empty } from "../components/states";
import { AnswerTable } from "../components/table";
import { formatCell, formatPercent } from "../lib/format";
import { useAnalysis } from "../lib/query";
import { setParams, useParams } from "../lib/route";
import { amount, distinct, rowsOf, sum } from "../lib/rows";
import type { Answer, Row } from "../lib/types";
import { useStepsOfOneKind } from "./step-card";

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
      <Select
        label="Colour"
        value={column}
        choices={MEASURES}
        onChange={(value) => setParams({ measure: value })}
      />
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
    rows.some((row) => row[column] != null) ? sum(rows.map((row) => amount(row, column))) : null;
  const [exposed, hidden, waiting] = [total("exposed_ms"), total("hidden_ms"), total("wait_ms")];
  const all = (exposed ?? 0) + (hidden ?? 0);
  return (
    <div class="stats">
      <Stat
        label="Exposed"
        value={formatCell(exposed, "ms")}
        note="in steady steps, over all devices"
      />
      <Stat
        label="Hidden under compute"
        value={formatCell(hidden, "ms")}
        note={all > 0 ? `${formatPercent((hidden ?? 0) / all)} of communication` : undefined}
      />
      <Stat
        label="Waiting for others"
        value={formatCell(waiting, "ms")}
        note={waiting === null ? "needs several devices' profiles" : "within those two"}
      />
      <Stat label="Executions" value={formatCell(total("count"), "integer")} />
    </div>
  );
}

export function CollectivesPage() {
  const steps = useAnalysis("steps");
  return (
    <Await query={useAnalysis("collectives")}>
      {(answer) => {
        const rows = rowsOf(answer, "collectives");
        const severalHosts = steps.data && distinct(rowsOf(steps.data, "steps"), "host").length > 1;
        return (
          <>
            <Caveats caveats={answer.caveats} />
            {rows.length > 0 ? (
              <Totals rows={rows} />
            ) : (
              <Empty title="No collectives" icon="collectives">
                No device communicated in a steady step. For a job on several devices, capture a few
                steps after warm-up.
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
      }}
    </Await>
  );
}
