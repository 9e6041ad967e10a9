import { useMemo } from "preact/hooks";
import { num, numOrNull, rowsOf, sumOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { highestFirst } from "../../base/collections";
import { formatCell, formatCount, formatMs, formatMsTick, formatPercent } from "../../base/format";
import { isChosenOp } from "../../routing/chosen-op";
import { go, useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { linkToTime } from "../../timeline/links";
import { Select } from "../../widgets/controls";
import { Card, type Figure, Stats } from "../../widgets/layout";
import { Empty } from "../../widgets/states";
import { pageOf } from "../page";
import { MemoryChart } from "./chart";
import { SnapshotView } from "./snapshot";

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

function poolOf(row: Row, planned: boolean): Pool {
  const columns = planned ? ["program", "program_id", "space"] : ["host", "allocator"];
  const space = num(row, "space") === 0 ? "" : ` in space ${text(row, "space")}`;
  const name = planned
    ? `Program ${text(row, "program")}${space}`
    : `Allocator ${text(row, "allocator")} on ${text(row, "host")}`;
  return {
    key: columns.map((column) => text(row, column)).join(":"),
    label: `${name}, peak ${formatCell(row.peak_bytes, "bytes")}`,
    row,
    planned,
    includes: (other) => columns.every((column) => other[column] === row[column]),
  };
}

const poolsOf = (answer: Answer) => [
  ...rowsOf(answer, "allocators").map((row) => poolOf(row, false)),
  ...rowsOf(answer, "spaces").map((row) => poolOf(row, true)),
];

/**
 * The pool whose buffers tell most of what fills the memory. An allocator's peak can be mostly from
 * before the capture, and then only a program's plan says what is in it.
 */
function fullest(answer: Answer, pools: readonly Pool[]): Pool | undefined {
  const earlier = rowsOf(answer, "live").filter((row) => row.op === "(earlier)");
  const score = ({ row, planned, includes }: Pool) =>
    num(row, "peak_bytes") - (planned ? 0 : sumOf(earlier.filter(includes), "bytes"));
  const onDevices = pools.filter(({ row }) => !/cpu|host/i.test(text(row, "allocator")));
  return highestFirst(onDevices.length > 0 ? onDevices : pools, score)[0];
}

function figuresOf({ row, planned }: Pool): Figure[] {
  const bytes = (column: string) => formatCell(row[column], "bytes");
  if (planned) {
    return [
      ["Peak", bytes("peak_bytes"), "as the compiler planned it"],
      ["Arguments", bytes("argument_bytes")],
      ["Outputs", bytes("output_bytes")],
      ["Temporaries", bytes("temporary_bytes")],
      ["Padding", bytes("padding_bytes"), "within the others"],
    ];
  }
  const [peak, capacity] = [num(row, "peak_bytes"), num(row, "capacity_bytes")];
  const used = capacity ? `${formatPercent(peak / capacity)} used at the peak` : "not recorded";
  const period = row.growth_bytes == null ? "needs three steady steps" : "in each step";
  return [
    ["Peak", bytes("peak_bytes"), `at ${formatCell(row.peak_time_ms, "ms")}`],
    ["Capacity", bytes("capacity_bytes"), used],
    ["Fragmentation", formatCell(row.fragmentation, "fraction"), "at the peak"],
    row.reserved_bytes === null
      ? ["Growth", bytes("growth_bytes"), period]
      : ["Reserved", bytes("reserved_bytes"), "at the end"],
  ];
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
  if (rowsOf(answer, "history").some(pool.includes)) {
    return (
      <>
        <Stats figures={figuresOf(pool)} />
        <SnapshotView answer={answer} allocator={row} includes={pool.includes} />
      </>
    );
  }
  return (
    <>
      <Stats figures={figuresOf(pool)} />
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
    fullest(answer, pools);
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

export const MemoryPage = pageOf("memory", Memory);
