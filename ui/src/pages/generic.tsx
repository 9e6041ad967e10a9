import { Card, Caveats } from "../components/layout";
import { Options, REQUIRED_OPTIONS } from "../components/options";
import { Await, Empty } from "../components/states";
import { AnswerTable } from "../components/table";
import { snapshot } from "../lib/api";
import { formatCell, titleOf } from "../lib/format";
import { useAnalysis } from "../lib/query";
import { useParams } from "../lib/route";
import { known, rowsOf, text } from "../lib/rows";
import type { AnalysisSpec, Answer, Row, TableSpec } from "../lib/types";
import { linkToTime } from "../timeline/links";

const DEFAULT_TOP = 20_000;

/** Where a row says when it happened, that leads to the timeline. */
export function timelineCell(row: Row, column: string) {
  const start = known(row, "start_ms");
  if (snapshot || column !== "start_ms" || start === null || !row.host) return undefined;
  const end =
    known(row, "end_ms") ?? start + (known(row, "duration_ms") ?? known(row, "latency_ms") ?? 0);
  return (
    <a href={linkToTime(text(row, "host"), start, end)} title="Open in the timeline">
      {formatCell(start, "ms")}
    </a>
  );
}

function AnyTable({ answer, spec, top }: { answer: Answer; spec: TableSpec; top: number }) {
  const rows = rowsOf(answer, spec.name);
  if (spec.is_document && rows.length > 0) {
    return (
      <Card title={titleOf(spec.name)}>
        <pre>{rows.map((row) => Object.values(row).join(" ")).join("\n")}</pre>
      </Card>
    );
  }
  const cut = !snapshot && rows.length === top;
  const note = cut
    ? `Only the first ${top.toLocaleString("en-US")} rows were fetched, and are sorted and filtered. Raise Top, or narrow the options above.`
    : undefined;
  return <AnswerTable answer={answer} table={spec.name} note={note} renderCell={timelineCell} />;
}

/** Any analysis, from its declaration alone. */
export function GenericPage({ spec }: { spec: AnalysisSpec }) {
  const params = useParams();
  const names = spec.options.map((option) => option.name);
  const top = names.includes("top") ? (params.top ?? DEFAULT_TOP) : null;
  const given = Object.fromEntries(
    names.map((name) => [name, params[name] ?? REQUIRED_OPTIONS.get(name)]),
  );
  const query = useAnalysis(spec.name, { ...given, top });
  return (
    <>
      <Options analysis={spec.name} names={names} />
      <Await query={query}>
        {(answer) => (
          <>
            <Caveats caveats={answer.caveats} />
            {spec.tables.map((table) => (
              <AnyTable key={table.name} answer={answer} spec={table} top={Number(top ?? NaN)} />
            ))}
            {Object.values(answer.tables).every((rows) => !rows?.length) && (
              <Empty title="Nothing of this kind in the capture" icon="table">
                {spec.summary} It needs events that this profile does not have
                {names.some((name) => params[name]) && ", or that the options above leave out"}.
              </Empty>
            )}
          </>
        )}
      </Await>
    </>
  );
}
