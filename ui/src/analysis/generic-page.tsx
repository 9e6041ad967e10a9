import { snapshot } from "../api/client";
import { useAnalysis } from "../api/query";
import { numOrNull, rowsOf, text } from "../api/rows";
import type { AnalysisSpec, Answer, Row, TableSpec } from "../api/types";
import { formatCell, formatCount, titleOf } from "../base/format";
import { pick, useParams } from "../routing/route";
import { AnswerTable } from "../table/table";
import { linkToTime } from "../timeline/links";
import { Card } from "../widgets/layout";
import { Empty } from "../widgets/states";
import { Options } from "./options";
import { AwaitSelection } from "./selection";

const DEFAULT_TOP = 20_000;

/** Makes a row's start time a link to the timeline. */
export function timelineCell(row: Row, column: string) {
  const start = numOrNull(row, "start_ms");
  if (snapshot || column !== "start_ms" || start === null || !row.host) return undefined;
  const end =
    numOrNull(row, "end_ms") ??
    start + (numOrNull(row, "duration_ms") ?? numOrNull(row, "latency_ms") ?? 0);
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
    ? `Only the first ${formatCount(top)} rows were fetched, and are sorted and filtered. Raise Top, or narrow the options above.`
    : undefined;
  return <AnswerTable answer={answer} table={spec.name} note={note} renderCell={timelineCell} />;
}

/** The page of an analysis that has none of its own, built from its declared options and tables. */
export function GenericPage({ spec }: { spec: AnalysisSpec }) {
  const params = useParams();
  const names = spec.options.map((option) => option.name);
  const top = names.includes("top") ? (params.top ?? DEFAULT_TOP) : null;
  const query = useAnalysis(spec.name, { ...pick(params, names), top });
  return (
    <>
      <Options analysis={spec.name} names={names} />
      <AwaitSelection query={query}>
        {(answer) => (
          <>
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
      </AwaitSelection>
    </>
  );
}
