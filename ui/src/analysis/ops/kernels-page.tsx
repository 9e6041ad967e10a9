import { useMemo } from "preact/hooks";
import { useAnalysis } from "../../api/query";
import { rowsOf, sumOf } from "../../api/rows";
import type { Answer } from "../../api/types";
import { formatCount, formatMs, formatPercent, plural } from "../../base/format";
import { linkTo, pick, useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { Stat } from "../../widgets/layout";
import { AwaitAnswer, Empty } from "../../widgets/states";
import { Options, STEP_OPTIONS } from "../options";

const LAUNCH_COLUMNS = "kernel op count total_ms mean_ms grid block occupancy message_bytes";
const KERNEL_COLUMNS =
  "kernel count total_ms share mean_ms grid block registers occupancy tensor_cores";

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
    sumOf(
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
      columns={LAUNCH_COLUMNS}
    />
  );
  return (
    <>
      <div class="stats">
        <Stat
          label="Kernel time"
          value={formatMs(sumOf(kernels, "total_ms"))}
          note="summed over devices and streams"
        />
        <Stat
          label="Launches"
          value={formatCount(sumOf(kernels, "count"))}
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
      <AnswerTable answer={answer} table="kernels" columns={KERNEL_COLUMNS} />
      {ofOp.length === 0 && launches}
    </>
  );
}

export function KernelsPage() {
  const query = useAnalysis("kernels", pick(useParams(), STEP_OPTIONS));
  return (
    <>
      <Options analysis="kernels" names={STEP_OPTIONS} />
      <AwaitAnswer query={query}>{(answer) => <Kernels answer={answer} />}</AwaitAnswer>
    </>
  );
}
