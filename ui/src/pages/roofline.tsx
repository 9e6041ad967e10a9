import { isPlottable, RooflinePlot } from "../charts/roofline-plot";
import { Card, Caveats } from "../components/layout";
import { Options, PEAK_OPTIONS, STEP_OPTIONS } from "../components/options";
import { Await, Empty } from "../components/states";
import { AnswerTable } from "../components/table";
import { plural } from "../lib/format";
import { useAnalysis } from "../lib/query";
import { pick, useParams } from "../lib/route";
import { amount, rowsOf } from "../lib/rows";
import type { Answer } from "../lib/types";

const OPTIONS = [...STEP_OPTIONS, ...PEAK_OPTIONS];

function Plot({ answer }: { answer: Answer }) {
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
    !peaks.some((peak) => amount(peak, "tflop_per_s") > 0) &&
      "This device's peaks are unknown: enter them above to draw its roofs.",
    leftOut > 0 && `${plural(leftOut, "op")} without FLOPs or bytes cannot be drawn.`,
  ];
  return (
    <Card title="Roofline" note={note.filter(Boolean).join(" ")}>
      <RooflinePlot ops={ops} peaks={peaks} />
    </Card>
  );
}

export function RooflinePage() {
  const query = useAnalysis("roofline", pick(useParams(), OPTIONS));
  return (
    <>
      <Options analysis="roofline" names={OPTIONS} />
      <Await query={query}>
        {(answer) => (
          <>
            <Caveats caveats={answer.caveats} />
            <Plot answer={answer} />
            <AnswerTable
              answer={answer}
              table="roofline"
              title="Ops"
              columns={[
                "op",
                "scope",
                "time_ms",
                "intensity",
                "tflop_per_s",
                "gb_per_s",
                "bound",
                "efficiency",
                "saving_ms",
              ]}
            />
            <AnswerTable answer={answer} table="peaks" />
            <AnswerTable answer={answer} table="steps" pageSize={10} />
          </>
        )}
      </Await>
    </>
  );
}
