import { num, numOrNull, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { formatCount, formatMs, formatPercent, plural, titleOf } from "../../base/format";
import { BarList } from "../../charts/bar-list";
import { AnswerTable } from "../../table/table";
import { Card, type Figure, Stats } from "../../widgets/layout";
import { Empty } from "../../widgets/states";
import { timelineCell } from "../generic-page";
import { pageOf } from "../page";

const MOST_BARS = 24;

function figuresOf(kind: Row): (Figure | false)[] {
  const name = titleOf(text(kind, "kind"));
  const known = (column: string) => numOrNull(kind, column) !== null;
  return [
    known("tokens_per_s") && [
      `${name} tokens a second`,
      formatCount(Math.round(num(kind, "tokens_per_s"))),
      `${formatPercent(num(kind, "share"))} of the time`,
    ],
    kind.kind === "prefill" &&
      known("first_token_ms") && [
        "First token",
        formatMs(num(kind, "first_token_ms")),
        "without the queue",
      ],
    kind.kind === "decode" &&
      known("token_interval_ms") && [
        "Between tokens",
        formatMs(num(kind, "token_interval_ms")),
        `99% within ${formatMs(num(kind, "token_interval_p99_ms"))}`,
      ],
    known("roof_fraction") && [
      `${name}, of its roof`,
      formatPercent(num(kind, "roof_fraction")),
      `bound by ${text(kind, "roof_bound")}`,
    ],
  ];
}

function BySize({ kind, sizes }: { kind: string; sizes: readonly Row[] }) {
  const stride = Math.ceil(sizes.length / MOST_BARS);
  const bars = sizes
    .filter((_, i) => i % stride === 0)
    .map((size) => ({
      label:
        size.tokens === null ? "size unknown" : plural(Math.round(num(size, "tokens")), "token"),
      value: num(size, "step_ms"),
      shown: formatMs(num(size, "step_ms")),
      note: plural(num(size, "steps"), "step"),
    }));
  return (
    <Card title={`${titleOf(kind)} by batch size`} note="The median step.">
      <BarList bars={bars} />
    </Card>
  );
}

function Inference({ answer }: { answer: Answer }) {
  const kinds = rowsOf(answer, "kinds");
  if (rowsOf(answer, "latency").length + kinds.length === 0) {
    return (
      <Empty title="No server's steps or requests were recorded" icon="inference">
        Profile vLLM, SGLang, TensorRT-LLM or TensorFlow Serving while it has requests.
      </Empty>
    );
  }
  return (
    <>
      {kinds.length > 0 && (
        <>
          <Stats figures={kinds.flatMap(figuresOf)} />
          <div class="split even">
            {kinds.map(({ kind }) => (
              <BySize
                kind={String(kind)}
                sizes={rowsOf(answer, "sizes").filter((row) => row.kind === kind)}
              />
            ))}
          </div>
        </>
      )}
      {["kinds", "sizes", "latency", "requests", "batches"].map((table) => (
        <AnswerTable answer={answer} table={table} renderCell={timelineCell} />
      ))}
    </>
  );
}

export const InferencePage = pageOf("inference", Inference, ["steps", "kind"]);
