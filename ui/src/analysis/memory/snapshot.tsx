import { snapshot } from "../../api/client";
import { useAnalysis } from "../../api/query";
import { num, rowsOf, sumOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { groupBy, maxOf } from "../../base/collections";
import {
  formatBytes,
  formatMs,
  formatMsTick,
  formatPercent,
  titleOf,
  withoutZeros,
} from "../../base/format";
import { BarList } from "../../charts/bar-list";
import { Plot, type PlotSpec, type Series } from "../../charts/plot";
import { setParams, useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { Card, Legend } from "../../widgets/layout";
import type { TipLine } from "../../widgets/tooltip";
import { FlameGraph } from "../ops/flame-graph";

/** The theme has this many colours for series. */
const COLORS = 12;
const colorOf = (i: number) => `var(--holder-${i % COLORS})`;
const shortName = (source: string) => source.slice(source.lastIndexOf("/") + 1);

function History({ rows, at }: { rows: readonly Row[]; at: number }) {
  const sources = [...groupBy(rows, (row) => text(row, "source"))];
  const times = sources[0]?.[1].map((row) => num(row, "time_ms")) ?? [];
  let top = times.map(() => 0);
  const series = sources.map(([, points], i): Series => {
    top = top.map((below, point) => below + num(points[point], "bytes"));
    return { shape: "area", x: times, y: top, color: colorOf(i) };
  });
  const spec: PlotSpec = {
    height: 280,
    margin: [14, 28],
    x: {
      title: "Time from the first entry",
      range: [0, maxOf(times) || 1],
      format: formatMsTick,
      spacing: 100,
    },
    y: {
      range: [0, 1.05 * maxOf(top) || 1],
      ticks: "binary",
      format: (bytes) => withoutZeros(formatBytes(bytes)),
      spacing: 32,
    },
    // Each area reaches down to the axis, so the tallest is drawn first.
    series: series.reverse(),
    tipAt: ([point]) => ({
      title: `${formatBytes(top[point ?? 0] ?? 0)} at ${formatMs(times[point ?? 0] ?? 0)}`,
      lines: sources.flatMap(([source, points], i): TipLine[] => {
        const bytes = num(points[point ?? 0], "bytes");
        return bytes > 0 ? [[shortName(source), formatBytes(bytes), colorOf(i)]] : [];
      }),
      note: !snapshot && "Click to see what is alive then.",
    }),
    onClick: snapshot
      ? undefined
      : (point) => setParams({ at: String(times[point] ?? 0), frame: null }),
  };
  return (
    <>
      <Plot label="Memory by source line" spec={spec}>
        {({ x, height }) => <line class="limit" x1={x(at)} x2={x(at)} y2={height} />}
      </Plot>
      <Legend items={sources.map(([source], i) => [shortName(source), colorOf(i)])} />
    </>
  );
}

/** One device of a memory snapshot, at its peak or at the time that the address names. */
export function SnapshotView(props: {
  answer: Answer;
  allocator: Row;
  includes: (row: Row) => boolean;
}) {
  const { at } = useParams();
  const later = useAnalysis(at ? "memory" : null, { at }).data;
  const answer = later ?? props.answer;
  const own = (table: string) => rowsOf(answer, table).filter(props.includes);
  const time = later ? Number(at) : num(props.allocator, "peak_time_ms");
  const when = later ? `at ${formatMs(time)}` : "at the peak";
  const kinds = own("kinds").map((row) => ({
    label: titleOf(text(row, "kind")),
    value: num(row, "bytes"),
    shown: formatBytes(num(row, "bytes")),
    note: formatPercent(num(row, "share")),
  }));
  return (
    <>
      <Card
        title="Use over time, by source line"
        note={!snapshot && "Click a time to see what is alive then."}
        actions={
          at && (
            <button class="button" onClick={() => setParams({ at: null, frame: null })}>
              Back to the peak
            </button>
          )
        }
      >
        <History rows={own("history")} at={time} />
      </Card>
      <Card title="Stacks" note={`${formatBytes(sumOf(own("kinds"), "bytes"))} is alive ${when}.`}>
        <FlameGraph stacks={own("stacks")} />
      </Card>
      <Card title="By kind">
        <BarList bars={kinds} />
      </Card>
      <AnswerTable
        answer={answer}
        table="holders"
        rows={own("holders")}
        title={`Holders ${when}`}
        pageSize={15}
      />
      <AnswerTable answer={answer} table="annotations" rows={own("annotations")} pageSize={10} />
      <AnswerTable
        answer={answer}
        table="pins"
        rows={own("pins")}
        title="Blocks that pin segments"
        pageSize={10}
      />
    </>
  );
}
