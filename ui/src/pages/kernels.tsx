import { useMemo } from "preact/hooks";
import { Caveats, Stat } from "../components/layout";
import { Options, STEP_OPTIONS } from "../components/options";
import { Await, Empty } from "../components/states";
import { AnswerTable } from "../components/table";
import { formatMs, formatPercent, plural } from "../lib/format";
import { useAnalysis } from "../lib/query";
import { linkTo, pick, useParams } from "../lib/route";
import { amount, rowsOf, sum } from "../lib/rows";
import type { Answer, Row } from "../lib/types";

const total = (rows: readonly Row[], column: string) => sum(rows.map((row) => amount(row, column)));

function Kernels({ answer }: { answer: Answer }) {
  const { op } = useParams();
  const kernels = rowsOf(answer, "kernels");
  const ofOp = useMemo(
    () => rowsOf(answer, "launches").filter((row) => row.op === op),
    [answer, op],
  );
  if (kernels.length === 0) {
    return (
      <Empty title="No GPU kernels" icon="kernels">
        Only a GPU's profile has them. For the work of a TPU or a CPU, see{" "}
        <a href={linkTo("ops")}>Ops</a>.
      </Empty>
    );
  }
  const shareWhere = (value: boolean | null) =>
    total(
      kernels.filter((row) => row.tensor_cores === value),
      "share",
    );
  const launches = (
    <AnswerTable
      answer={answer}
      table="launches"
      title={ofOp.length > 0 ? `Launches of every op named ${op}` : "Launches"}
      rows={ofOp.length > 0 ? ofOp : undefined}
      note="One row for each kernel, launch shape and op."
      columns={[
        "kernel",
        "op",
        "count",
        "total_ms",
        "mean_ms",
        "grid",
        "block",
        "occupancy",
        "message_bytes",
      ]}
    />
  );
  return (
    <>
      <div class="stats">
        <Stat
          label="Kernel time"
          value={formatMs(total(kernels, "total_ms"))}
          note="summed over devices and streams"
        />
        <Stat
          label="Launches"
          value={total(kernels, "count").toLocaleString("en-US")}
          note={`of ${plural(kernels.length, "kernel")}`}
        />
        <Stat
          label="On tensor cores"
          value={formatPercent(shareWhere(true))}
          note={
            shareWhere(null) > 0
              ? `of kernel time; unknown for ${formatPercent(shareWhere(null))}`
              : "of kernel time, going by names"
          }
        />
      </div>
      {ofOp.length > 0 && launches}
      <AnswerTable
        answer={answer}
        table="kernels"
        columns={[
          "kernel",
          "count",
          "total_ms",
          "share",
          "mean_ms",
          "grid",
          "block",
          "registers",
          "occupancy",
          "tensor_cores",
        ]}
      />
      {ofOp.length === 0 && launches}
    </>
  );
}

export function KernelsPage() {
  const query = useAnalysis("kernels", pick(useParams(), STEP_OPTIONS));
  return (
    <>
      <Options analysis="kernels" names={STEP_OPTIONS} />
      <Await query={query}>
        {(answer) => (
          <>
            <Caveats caveats={answer.caveats} />
            <Kernels answer={answer} />
          </>
        )}
      </Await>
    </>
  );
}
