import { useMemo } from "preact/hooks";
import { rowsOf, sumOf } from "../../api/rows";
import type { Answer } from "../../api/types";
import { formatCount, formatMs, formatPercent, plural } from "../../base/format";
import { isChosenOp } from "../../routing/chosen-op";
import { linkTo, useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { type Figure, Stats } from "../../widgets/layout";
import { Empty } from "../../widgets/states";
import { STEP_OPTIONS } from "../options";
import { pageOf } from "../page";
import { useCoverage } from "../selection";

const LAUNCH_COLUMNS = "kernel op scope count total_ms mean_ms grid block occupancy message_bytes";
const KERNEL_COLUMNS =
  "kernel count total_ms share mean_ms grid block registers occupancy tensor_cores";

function Kernels({ answer }: { answer: Answer }) {
  const params = useParams();
  const { op } = params;
  const covers = useCoverage();
  const kernels = rowsOf(answer, "kernels");
  const ofOp = useMemo(
    () => rowsOf(answer, "launches").filter((row) => isChosenOp(row, params)),
    [answer, params],
  );
  if (kernels.length === 0) {
    return (
      <Empty title="No GPU kernels" icon="kernels">
        The profile records none. For the work of a TPU or a CPU, or an nsys-jax archive, see{" "}
        <a href={linkTo("ops")}>Ops</a>.
      </Empty>
    );
  }
  const shareWhere = (onTensorCores: boolean | null) =>
    sumOf(
      kernels.filter((row) => row.tensor_cores === onTensorCores),
      "share",
    );
  const unknown = shareWhere(null);
  const doubt = unknown > 0 ? `; unknown for ${formatPercent(unknown)}` : ", going by names";
  const figures: Figure[] = [
    [
      "Kernel time",
      formatMs(sumOf(kernels, "total_ms")),
      `${covers}, summed over devices and streams`,
    ],
    ["Launches", formatCount(sumOf(kernels, "count")), `of ${plural(kernels.length, "kernel")}`],
    ["On tensor cores", formatPercent(shareWhere(true)), `of kernel time${doubt}`],
  ];
  const launches = (
    <AnswerTable
      answer={answer}
      table="launches"
      title={ofOp.length > 0 ? `Kernels of ${op}` : "Launches"}
      covers={covers}
      rows={ofOp.length > 0 ? ofOp : undefined}
      note={`One row for each kernel, launch shape and op.${ofOp.length > 0 ? ` Together they take ${formatMs(sumOf(ofOp, "total_ms"))}.` : ""}`}
      columns={LAUNCH_COLUMNS}
    />
  );
  return (
    <>
      <Stats figures={figures} />
      {ofOp.length > 0 && launches}
      <AnswerTable answer={answer} table="kernels" covers={covers} columns={KERNEL_COLUMNS} />
      {ofOp.length === 0 && launches}
    </>
  );
}

export const KernelsPage = pageOf("kernels", Kernels, STEP_OPTIONS, "kernels");
