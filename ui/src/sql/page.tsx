import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { routeOf } from "../api/client";
import { type Query, useQuery } from "../api/query";
import { plainColumn, rowsOf, text } from "../api/rows";
import type { Answer, Row, Unit } from "../api/types";
import { plural } from "../base/format";
import { Store } from "../base/store";
import { go, linkTo, useParams } from "../routing/route";
import { DataTable } from "../table/table";
import { Icon } from "../widgets/icons";
import { Card, Caveats } from "../widgets/layout";
import { Await, Empty } from "../widgets/states";
import { getWithBigIntegers } from "./big-integers";
import { EXAMPLES } from "./examples";
import { Schema } from "./schema";

/** The server refuses a request of more than 64 KiB. */
const LONGEST_ROUTE = 65_000;

/** The editor's text outlives the page, so that a look at another one loses nothing. */
const drafts = new Store("");

/** The offset of the place that an error names, as in "(line 2, column 8)". */
function offsetOf(message: string, query: string): number | undefined {
  const [, line, column] = /.*\(line (\d+), column (\d+)\)/.exec(message)?.map(Number) ?? [];
  if (!line || !column) return undefined;
  const lines = query.split("\n");
  const before = [
    ...lines.slice(0, line - 1),
    [...(lines[line - 1] ?? "")].slice(0, column - 1).join(""),
  ];
  return before.join("\n").length;
}

/** The unit of a result column is unknown, so a number is shown as it is, to nine digits. */
function cell(row: Row, column: string) {
  const value = row[column];
  if (value == null) return <span class="muted">NULL</span>;
  const fraction = typeof value === "number" && !Number.isInteger(value);
  const digits = fraction ? Math.max(9, Math.ceil(Math.log10(Math.abs(value))) + 1) : 0;
  return (
    <span class="clip" title={String(value)}>
      {String(fraction ? Number(value.toPrecision(digits)) : value)}
    </span>
  );
}

function Result({ answer }: { answer: Answer }) {
  const rows = rowsOf(answer, "result");
  const columnOf = (row: Row) => plainColumn(text(row, "name"), row.unit as Unit);
  const spec = useMemo(() => ({ columns: rowsOf(answer, "columns").map(columnOf) }), [answer]);
  return (
    <>
      <Caveats caveats={answer.caveats} />
      <DataTable
        id="result"
        note={plural(rows.length, "row")}
        {...{ spec, rows }}
        verbatim
        linksOps={false}
        pageSize={50}
        renderCell={cell}
      />
    </>
  );
}

function Problem({ message }: { message: string }) {
  return (
    <div class="card sql-error" role="alert">
      <Icon name="warning" />
      <pre>{message}</pre>
    </div>
  );
}

function Outcome({ query }: { query: Query<Answer> }) {
  if (query.error) return <Problem message={query.error.message} />;
  // Hide the previous query's rows, which could be mistaken for the new one's.
  const current = query.loading ? { ...query, data: undefined } : query;
  return <Await query={current}>{(answer) => <Result answer={answer} />}</Await>;
}

export function SqlPage() {
  const { path, query: asked = "" } = useParams();
  const draft = drafts.use();
  const setDraft = (next: string) => drafts.set(next);
  useLayoutEffect(() => {
    if (asked) setDraft(asked);
  }, [asked]);
  const editor = useRef<HTMLTextAreaElement>(null);
  const route = routeOf("sql", { path, query: asked });
  const tooLong = route.length > LONGEST_ROUTE;
  const query = useQuery(asked.trim() && !tooLong ? route : null, undefined, getWithBigIntegers);

  useEffect(() => {
    const offset =
      query.error && draft === asked ? offsetOf(query.error.message, asked) : undefined;
    if (offset === undefined) return;
    editor.current?.focus();
    editor.current?.setSelectionRange(
      offset,
      offset + (/^("[^"]*"|\w+|.?)/.exec(asked.slice(offset))?.[0].length ?? 0),
    );
  }, [query.error]);

  const run = (next: string) => {
    setDraft(next);
    if (next === asked) query.retry();
    else go(linkTo("sql", { query: next }));
  };
  const insert = (name: string) => {
    const area = editor.current;
    if (!area) return;
    area.setRangeText(name, area.selectionStart, area.selectionEnd, "end");
    area.focus();
    setDraft(area.value);
  };
  const actions = (
    <>
      <select
        aria-label="Examples"
        value={EXAMPLES.find(([, example]) => example === draft)?.[1] ?? ""}
        onChange={(event) => run(event.currentTarget.value)}
      >
        <option value="" disabled>
          Examples
        </option>
        {EXAMPLES.map(([title, example]) => (
          <option value={example}>{title}</option>
        ))}
      </select>
      <button class="button primary" disabled={!draft.trim()} onClick={() => run(draft)}>
        <Icon name="play" />
        Run
      </button>
    </>
  );
  const edited = asked && draft !== asked ? " What is below is from before your edit." : "";
  return (
    <div class="sql">
      <div class="stack">
        <Card title="Query" note={`Ctrl + Enter runs it.${edited}`} actions={actions}>
          <textarea
            ref={editor}
            aria-label="SQL"
            placeholder="SELECT name, count(*) FROM events GROUP BY name"
            spellcheck={false}
            rows={7}
            value={draft}
            onInput={(event) => setDraft(event.currentTarget.value)}
            onKeyDown={(event) => {
              if (event.key === "Escape") event.currentTarget.blur();
              if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
              event.preventDefault();
              run(event.currentTarget.value);
            }}
          />
        </Card>
        {tooLong ? (
          <Problem message="This query is too long for the server. Run it with `stepscope sql`." />
        ) : asked.trim() ? (
          <Outcome query={query} />
        ) : (
          <Empty title="No query yet" icon="sql">
            Write one SQLite <code>SELECT</code>, or start from an example. An analysis takes its
            options as in <code>ops('by=scope')</code>.
          </Empty>
        )}
      </div>
      <Schema onInsert={insert} />
    </div>
  );
}
