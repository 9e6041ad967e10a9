import { useState } from "preact/hooks";
import { useAnalysis } from "../api/query";
import { rowsOf, text } from "../api/rows";
import type { Row } from "../api/types";
import { groupBy } from "../base/collections";
import { SearchBox } from "../widgets/controls";
import { Card } from "../widgets/layout";
import { Await } from "../widgets/states";

/** This table is listed first, and starts open. */
const MAIN = "events";

type Insert = (name: string) => void;

function TableEntry(props: { name: string; columns: Row[]; open: boolean; onInsert: Insert }) {
  return (
    <details open={props.open}>
      <summary>{props.name}</summary>
      {props.columns.map((row) => (
        <button
          title={text(row, "meaning")}
          onClick={() => props.onInsert(text(row, "column_name"))}
        >
          <code>{text(row, "column_name")}</code>
          <span class="muted">{text(row, "unit")}</span>
        </button>
      ))}
    </details>
  );
}

/** Every table and column that a query can name. */
export function Schema({ onInsert }: { onInsert: Insert }) {
  const query = useAnalysis("sql", { query: "SELECT * FROM tables" });
  const [find, setFind] = useState("");
  const matches = (row: Row) =>
    `${text(row, "name")}.${text(row, "column_name")}`.includes(find.toLowerCase());
  return (
    <Card title="Tables" note="Click a column to put it in the query.">
      <SearchBox label="Find a table or column" value={find} onInput={setFind} />
      <Await query={query}>
        {(answer) => {
          const tables = groupBy(rowsOf(answer, "result").filter(matches), (row) =>
            text(row, "name"),
          );
          return (
            <div class="schema">
              {[...tables]
                .sort(([a], [b]) => Number(b === MAIN) - Number(a === MAIN))
                .map(([name, columns]) => (
                  <TableEntry
                    key={name}
                    open={!!find || name === MAIN}
                    {...{ name, columns, onInsert }}
                  />
                ))}
              {tables.size === 0 && <p class="muted">Nothing matches.</p>}
            </div>
          );
        }}
      </Await>
    </Card>
  );
}
