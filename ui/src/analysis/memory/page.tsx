import { useMemo } from "preact/hooks";
import { useAnalysis } from "../../api/query";
import { num, numOrNull, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { formatCell, formatCount, formatMs, formatMsTick, formatPercent } from "../../base/format";
import { isChosenOp } from "../../routing/chosen-op";
import { go, useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { linkToTime } from "../../timeline/links";
import { Select } from "../../widgets/controls";
import { Card, Stat } from "../../widgets/layout";
import { AwaitAnswer, Empty } from "../../widgets/states";
import { MemoryChart } from "./chart";

/** A recorded allocator, or one memory space of a program as the compiler planned it. */
interface Pool {
  key: string;
  label: string;
  row: Row;
  planned: boolean;
  includes: (row: Row) => boolean;
}

const POSITION_AXIS = {
  title: "Allocations and releases so far",
  ticks: "integer",
  format: formatCount,
} as const;
const TIME_AXIS = { title: "Time from the host's first event", format: formatMsTick };

function poolsOf(answer: Answer): Pool[] {
  const pool = (row: Row, planned: boolean, columns: string[], label: string): Pool => ({
    key: columns.map((column) => text(row, column)).join(":"),
    label: `${label}, peak ${formatCell(row.peak_bytes, "bytes")}`,
    row,
    planned,
    includes: (other) => columns.every((column) => other[column] === row[column]),
  });
  return [
    ...rowsOf(answer, "allocators").map((row) =>
      pool(
        row,
        false,
        ["host", "allocator"],
        `Allocator ${text(row, "allocator")} on ${text(row, "host")}`,
      ),
    ),
    ...rowsOf(answer, "spaces").map((row) =>
      pool(
        row,
        true,
        ["program", "program_id", "space"],
        `Program ${text(row, "program")}${num(row, "space") === 0 ? "" : ` in space ${text(row, "space")}`}`,
      ),
    ),
  ];
}

function PoolStats({ pool: { row, planned } }: { pool: Pool }) {
  const bytes = (column: string) => formatCell(row[column], "bytes");
  const capacity = numOrNull(row, "capacity_bytes");
  return planned ? (
    <div class="stats">
      <Stat label="Peak" value={bytes("peak_bytes")} note="as the compiler planned it" />
      <Stat label="Arguments" value={bytes("argument_bytes")} />
      <Stat label="Outputs" value={bytes("output_bytes")} />
      <Stat label="Temporaries" value={bytes("temporary_bytes")} />
      <Stat label="Padding" value={bytes("padding_bytes")} note="within the others" />
    </div>
  ) : (
    <div class="stats">
      <Stat
        label="Peak"
        value={bytes("peak_bytes")}
        note={`at ${formatCell(row.peak_time_ms, "ms")}`}
      />
      <Stat
        label="Capacity"
        value={bytes("capacity_bytes")}
        note={
          capacity
            ? `${formatPercent(num(row, "peak_bytes") / capacity)} used at the peak`
            : "not recorded"
        }
      />
      <Stat
        label="Fragmentation"
        value={formatCell(row.fragmentation, "fraction")}
        note="at the peak"
      />
      <Stat
        label="Growth"
        value={bytes("growth_bytes")}
        note={row.growth_bytes == null ? "needs three steady steps" : "in each step"}
      />
    </div>
  );
}

function PoolView({ answer, pool }: { answer: Answer; pool: Pool }) {
  const { planned, row } = pool;
  const [curveTable, peakTable] = planned ? ["curve", "buffers"] : ["use", "live"];
  const [points, alive] = useMemo(
    () => [
      rowsOf(answer, curveTable).filter(pool.includes),
      rowsOf(answer, peakTable).filter(pool.includes),
    ],
    [pool],
  );
  const openTimeline = (point?: Row) => {
    const link = linkToTime(text(row, "host"), num(point, "time_ms"), num(point, "time_ms"));
    if (link) go(link);
  };
  return (
    <>
      <PoolStats pool={pool} />
      {points.length > 0 && (
        <Card
          title={planned ? "Planned use, in program order" : "Use over time"}
          note="Each point is the largest of its interval, so no spike is lost."
        >
          <MemoryChart
            points={points}
            capacity={numOrNull(row, "capacity_bytes")}
            along={planned ? "position" : "time_ms"}
            xAxis={planned ? POSITION_AXIS : TIME_AXIS}
            titleOfPoint={(point) =>
              planned ? text(point, "instruction") : formatMs(num(point, "time_ms"))
            }
            onClick={planned ? undefined : openTimeline}
          />
        </Card>
      )}
      <AnswerTable
        answer={answer}
        table={peakTable}
        rows={alive}
        title="Alive at the peak"
        pageSize={15}
        columns="instruction op kind shape count bytes padding_bytes scope source"
      />
    </>
  );
}

function Memory({ answer }: { answer: Answer }) {
  const params = useParams();
  const pools = useMemo(() => poolsOf(answer), [answer]);
  const ofOp = [...rowsOf(answer, "buffers"), ...rowsOf(answer, "live")].find((row) =>
    isChosenOp(row, params),
  );
  const pool =
    pools.find(({ key }) => key === params.pool) ??
    pools.find(({ includes }) => ofOp && includes(ofOp)) ??
    pools.find(({ row }) => params.program && row.program === params.program) ??
    pools[0];
  if (!pool) {
    return (
      <Empty title="No memory was recorded" icon="memory">
        In PyTorch, profile with <code>profile_memory=True</code>. In JAX, keep the HLO in the
        profile, or use <code>stepscope record</code>.
      </Empty>
    );
  }
  return (
    <>
      <div class="toolbar">
        <Select
          label="Show"
          value={pool.key}
          choices={pools.map(({ key, label }) => [key, label])}
          param="pool"
        />
        {params.op && !ofOp && (
          <span class="muted">Nothing that {params.op} makes is alive at a peak.</span>
        )}
      </div>
      <PoolView answer={answer} pool={pool} />
      <AnswerTable answer={answer} table="allocators" pageSize={10} />
      <AnswerTable answer={answer} table="programs" pageSize={10} />
      <AnswerTable answer={answer} table="steps" title="By step" pageSize={10} />
    </>
  );
}

export function MemoryPage() {
  return (
    <AwaitAnswer query={useAnalysis("memory")}>
      {(answer) => <Memory answer={answer} />}
    </AwaitAnswer>
  );
}
