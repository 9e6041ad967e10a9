import { num, rowsOf } from "../../api/rows";
import type { Answer } from "../../api/types";
import { plural } from "../../base/format";
import { AnswerTable } from "../../table/table";
import { Card } from "../../widgets/layout";
import { Empty } from "../../widgets/states";
import { PEAK_OPTIONS, STEP_OPTIONS } from "../options";
import { pageOf } from "../page";
import { useCoverage } from "../selection";
import { isPlottable, RooflineChart } from "./chart";

function RooflineCard({ answer }: { answer: Answer }) {
  const [ops, peaks] = [rowsOf(answer, "roofline"), rowsOf(answer, "peaks")];
  const leftOut = ops.filter((op) => !isPlottable(op)).length;
  if (leftOut === ops.length) {
    return (
      <Empty title="No op has known FLOPs and bytes" icon="roofline">
        In PyTorch, profile with <code>record_shapes=True</code>. In JAX, keep the HLO in the
        profile, or use <code>stepscope record</code>.
      </Empty>
    );
  }
  const note = [
    "A dot's area follows its op's time.",
    !peaks.some((peak) => num(peak, "tflop_per_s") > 0) &&
      "This device's peaks are unknown: enter them above to draw its roofs.",
    leftOut > 0 && `${plural(leftOut, "op")} without FLOPs or bytes cannot be drawn.`,
  ];
  return (
    <Card title="Roofline" note={note.filter(Boolean).join(" ")}>
      <RooflineChart ops={ops} peaks={peaks} />
    </Card>
  );
}

function Roofline({ answer }: { answer: Answer }) {
  return (
    <>
      <RooflineCard answer={answer} />
      <AnswerTable
        answer={answer}
        table="roofline"
        title="Ops"
        covers={useCoverage()}
        columns="op scope input_shapes time_ms intensity tflop_per_s gb_per_s bound efficiency saving_ms"
      />
      <AnswerTable answer={answer} table="peaks" />
      <AnswerTable answer={answer} table="steps" pageSize={10} />
    </>
  );
}

export const RooflinePage = pageOf(
  "roofline",
  Roofline,
  [...STEP_OPTIONS, ...PEAK_OPTIONS],
  "roofline",
);
