import { useAnalysis } from "../../api/query";
import { num, numOrNull, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { sum } from "../../base/collections";
import { formatMs, formatPercent } from "../../base/format";
import { AnswerTable } from "../../table/table";
import { type Figure, Stats } from "../../widgets/layout";
import { AwaitAnswer, Empty } from "../../widgets/states";
import { StepCard } from "./step-card";

function Waits({ report, slowest }: { report: Answer; slowest?: Row }) {
  const parts = rowsOf(report, "breakdown");
  const timeOf = (part?: Row) => num(part, "step_ms") + num(part, "gap_ms");
  const whole = sum(parts.map(timeOf));
  if (numOrNull(rowsOf(report, "summary")[0], "step_ms") === null || whole === 0) return null;
  const [input = 0, copy = 0] = ["input", "copy"].map((name) =>
    timeOf(parts.find(({ part }) => part === name)),
  );
  const share = (time: number) => formatPercent(time / whole);
  const figures: (Figure | false)[] = [
    ["Waiting for input", formatMs(input), `${share(input)} of the mean step and its gap`],
    ["Only copying", formatMs(copy), `${share(copy)} of it`],
    num(slowest, "wait_ms") > 0 && [
      "Most waited for",
      text(slowest, "stage"),
      "of the stages below",
    ],
  ];
  return (
    <>
      <Stats figures={figures} />
      {input + copy > 0 && (
        <StepCard title="Input and copies in each step" parts={["input", "copy"]} />
      )}
    </>
  );
}

export function InputPage() {
  const report = useAnalysis("report");
  return (
    <AwaitAnswer query={useAnalysis("input")}>
      {(answer) => (
        <>
          {rowsOf(answer, "stages").length === 0 ? (
            <Empty title="No input pipeline was recorded" icon="input">
              That does not show that input is free. Wrap the loader in an annotation named{" "}
              <code>data_loader</code>, and capture again.
            </Empty>
          ) : (
            report.data && <Waits report={report.data} slowest={rowsOf(answer, "stages")[0]} />
          )}
          <AnswerTable answer={answer} table="stages" />
        </>
      )}
    </AwaitAnswer>
  );
}
