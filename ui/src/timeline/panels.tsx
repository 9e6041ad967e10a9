import { useMemo } from "preact/hooks";
import { routeOf } from "../api/client";
import { type Query, useQuery } from "../api/query";
import { rowsOf, sumOf } from "../api/rows";
import type { Answer } from "../api/types";
import { formatInstant, formatMs, formatPs } from "../base/format";
import { setParams, useParams } from "../routing/route";
import { AnswerTable, DataTable } from "../table/table";
import { Caveats } from "../widgets/layout";
import { Await, Empty } from "../widgets/states";
import { Drawer, type Tab } from "./drawer";
import { EventPanel } from "./event-panel";
import type { Range } from "./scene";
import type { EventDetails, EventRef, Timeline } from "./types";
import { lengthOf } from "./view";

function RangePanel({ range, timeline }: { range: Range; timeline: Timeline }) {
  const { path } = useParams();
  const query = useQuery<Answer>(
    routeOf("timeline/totals", {
      path,
      start_ps: range.start,
      end_ps: range.end,
      rows: range.rows,
    }),
  );
  const [from, to] = [range.start, range.end].map((time) =>
    formatInstant(time, lengthOf(range) / 1000),
  );
  const rowColumns = `row group ${timeline.hosts.length > 1 ? "host " : ""}busy_ms busy_fraction`;
  return (
    <Await query={query}>
      {(answer) =>
        rowsOf(answer, "names").length === 0 ? (
          <Empty title="Nothing ran here">
            The chosen rows have no event from {from} to {to}.
          </Empty>
        ) : (
          <div class="split even">
            {timeline.totals_tables.map((spec, i) => (
              <DataTable
                id={spec.name}
                spec={spec}
                rows={rowsOf(answer, spec.name)}
                title={i === 0 ? "By name" : "By row"}
                note={i === 0 ? `${from} to ${to}, cut at the edges.` : "Time covered, as a union."}
                columns={i === 0 ? undefined : rowColumns}
              />
            ))}
          </div>
        )
      }
    </Await>
  );
}

function PathPanel({ query }: { query: Query<Answer> }) {
  const ofMedian = useParams().critical === "median";
  return (
    <Await query={query}>
      {(answer) => (
        <>
          {rowsOf(answer, "path").length === 0 && (
            <Empty title="No critical path">It needs a step with device work.</Empty>
          )}
          {/* Unless one step was asked for, this table is a mean of several. */}
          {!ofMedian && (
            <AnswerTable
              answer={answer}
              table="path"
              title="What the path is made of"
              note="Summed by name."
            />
          )}
          <AnswerTable
            answer={answer}
            table="chain"
            title="The path, in order"
            note={`${formatMs(sumOf(rowsOf(answer, "chain"), "duration_ms"))} in all, with the step's gap.`}
            columns="name side host track duration_ms"
          />
          <Caveats caveats={answer.caveats} />
        </>
      )}
    </Await>
  );
}

export function Panels(props: {
  timeline: Timeline;
  details: Query<EventDetails>;
  critical: Query<Answer>;
  range?: Range;
  reveal: (place: EventRef) => void;
}) {
  const { timeline, details, critical, range, reveal } = props;
  const params = useParams();
  // The page renders in every frame of a zoom, which would be slow if these tables did too.
  return useMemo(() => {
    const tabs: (Tab | false)[] = [
      !!params.event && {
        name: "event",
        label: "Event",
        content: (
          <Await query={details}>
            {(data) => <EventPanel details={data} timeline={timeline} reveal={reveal} />}
          </Await>
        ),
        close: () => setParams({ event: null }),
      },
      !!range && {
        name: "range",
        label: `Range of ${formatPs(lengthOf(range))}`,
        content: <RangePanel range={range} timeline={timeline} />,
        close: () => setParams({ range: null, rows: null }),
      },
      !!params.critical && {
        name: "path",
        label:
          params.critical === "median"
            ? "Critical path of the median step"
            : `Critical path of step ${params.critical.split(":")[0]}`,
        content: <PathPanel query={critical} />,
        close: () => setParams({ critical: null }),
      },
    ];
    return <Drawer tabs={tabs.filter((tab) => tab !== false)} />;
  }, [
    params,
    ...[details, critical].flatMap(({ data, error, loading }) => [data, error, loading]),
  ]);
}
