import { type ComponentChildren, Fragment } from "preact";
import { useState } from "preact/hooks";
import { useSpec } from "../lib/catalog";
import { downloadCsv } from "../lib/csv";
import { formatCell, plural, titleOf } from "../lib/format";
import { useRevealedOp } from "../lib/hooks";
import { isChosenOp } from "../lib/op";
import { useParams } from "../lib/route";
import { clamp, rowsOf } from "../lib/rows";
import type { Answer, ColumnSpec, Row, TableSpec } from "../lib/types";
import { CellContent, isNumeric } from "./cell";
import { IconButton, Popover, SearchBox } from "./controls";
import { Icon } from "./icons";
import { Card, Facts } from "./layout";
import { Prose } from "./prose";
import { Empty } from "./states";
import { type TableState, useTableState } from "./table-state";
import { withTip } from "./tooltip";

export interface TableOptions {
  title?: string;
  note?: ComponentChildren;
  /** Shown until the user chooses others. By default, all but the details. */
  columns?: readonly string[];
  pageSize?: number;
  /** False where the column `op` does not name an op of this capture. */
  linksOps?: boolean;
  /** A cell of the caller's own, or undefined for the usual one. */
  renderCell?: (row: Row, column: string) => ComponentChildren;
  /** Whether to scroll to the chosen op's row on arrival. */
  revealsOp?: boolean;
  /** For columns that the user named: all are shown, and no name or value is reworded. */
  verbatim?: boolean;
}

function ColumnMenu({ state, verbatim }: { state: TableState; verbatim?: boolean }) {
  const names = state.shown.map((column) => column.name);
  const toggle = (name: string) => {
    const next = names.includes(name) ? names.filter((other) => other !== name) : [...names, name];
    state.set({ columns: next.map((one) => one.replaceAll(",", "%2C")).join(",") });
  };
  return (
    <Popover icon="columns" label="Columns">
      {state.columns.map(({ name, meaning }) => (
        <label class="column-choice" key={name}>
          <input type="checkbox" checked={names.includes(name)} onChange={() => toggle(name)} />
          <span>
            {!verbatim && <b>{titleOf(name)}</b>} <code>{name}</code>
            <small>
              <Prose>{meaning ?? ""}</Prose>
            </small>
          </span>
        </label>
      ))}
    </Popover>
  );
}

function Heading(props: { column: ColumnSpec; state: TableState; title: string }) {
  const { column, state } = props;
  const { name, meaning } = column;
  const active = state.sortedBy === name;
  const descendsNext = active ? !state.descending : isNumeric(column);
  const order = state.descending ? "descending" : "ascending";
  return (
    <th class={isNumeric(column) ? "number" : ""} aria-sort={active ? order : undefined}>
      <button
        onClick={() => state.set({ sort: (descendsNext ? "-" : "") + name, page: null })}
        {...withTip(() => ({ title: name, note: meaning && <Prose>{meaning}</Prose> }))}
      >
        {props.title}
        {active && <Icon name={state.descending ? "down" : "up"} />}
      </button>
    </th>
  );
}

function Pager(props: { page: number; pageSize: number; state: TableState; all: number }) {
  const { page, pageSize, state, all } = props;
  const count = state.kept.length;
  if (count <= pageSize && count === all) return null;
  const [first, last] = [(page - 1) * pageSize + 1, Math.min(count, page * pageSize)];
  return (
    <footer class="pager">
      <span>
        {count > pageSize && `${first.toLocaleString("en-US")}–${last.toLocaleString("en-US")} of `}
        {plural(count, "row")}
        {count < all && `, filtered from ${all.toLocaleString("en-US")}`}
      </span>
      <IconButton
        icon="left"
        label="Previous page"
        disabled={page === 1}
        onClick={() => state.set({ page: page - 1 })}
      />
      <IconButton
        icon="right"
        label="Next page"
        disabled={last === count}
        onClick={() => state.set({ page: page + 1 })}
      />
    </footer>
  );
}

export function DataTable(
  props: TableOptions & { id: string; spec?: TableSpec; rows: readonly Row[] },
) {
  const { id, spec, rows, pageSize = 25, linksOps = true, verbatim } = props;
  const titleFor = verbatim ? String : titleOf;
  const params = useParams();
  const state = useTableState(id, spec, rows, props.columns, verbatim);
  const [opened, setOpened] = useState<Row>();
  const { kept, shown } = state;
  const isChosen = (row: Row) => linksOps && isChosenOp(row, params);
  const chosenPage = params.op ? Math.floor(kept.findIndex(isChosen) / pageSize) + 1 : 1;
  const page = clamp(state.page ?? chosenPage, 1, Math.ceil(kept.length / pageSize));

  // Long texts share what the other columns leave.
  const long = shown.filter(({ name }) =>
    kept
      .slice(0, 100)
      .some((row) => String(row[name] ?? "").length > 24 && typeof row[name] === "string"),
  ).length;
  const textWidth = Math.max(14, (92 - 7.8 * (shown.length - long)) / Math.max(1, long));
  const scroller = useRevealedOp(!!props.revealsOp);

  const actions = (
    <>
      {rows.length > 1 && (
        <SearchBox
          label="Filter"
          value={state.filter}
          onInput={(find) => state.set({ find, page: null })}
        />
      )}
      <ColumnMenu state={state} verbatim={verbatim} />
      <button
        class="button"
        title="Download these rows with every column, at full precision"
        onClick={() =>
          downloadCsv(
            id,
            state.columns.map((column) => column.name),
            kept,
          )
        }
      >
        <Icon name="download" />
        CSV
      </button>
    </>
  );
  const note = props.note ?? <Prose>{spec?.meaning ?? ""}</Prose>;
  return (
    <Card title={props.title ?? titleOf(id)} note={note} actions={actions} flush>
      <div class="table-scroll" ref={scroller}>
        <table style={{ "--text-width": `${textWidth}cqw` }}>
          <thead>
            <tr>
              <td class="opener" />
              {shown.map((column) => (
                <Heading
                  key={column.name}
                  column={column}
                  state={state}
                  title={titleFor(column.name)}
                />
              ))}
            </tr>
          </thead>
          <tbody>
            {kept.slice((page - 1) * pageSize, page * pageSize).map((row, i) => (
              <Fragment key={i}>
                <tr aria-current={isChosen(row) || undefined}>
                  <td class="opener">
                    <IconButton
                      icon={row === opened ? "down" : "right"}
                      label="Show every field"
                      onClick={() => setOpened(row === opened ? undefined : row)}
                    />
                  </td>
                  {shown.map((column) => (
                    <td class={isNumeric(column) ? "number" : ""} data-column={column.name}>
                      {props.renderCell?.(row, column.name) ?? (
                        <CellContent row={row} column={column} linksOps={linksOps} />
                      )}
                    </td>
                  ))}
                </tr>
                {row === opened && (
                  <tr class="row-details">
                    <td colSpan={shown.length + 1}>
                      <Facts
                        facts={state.columns.map(({ name, unit }) => [
                          titleFor(name),
                          row[name] != null &&
                            (verbatim ? String(row[name]) : formatCell(row[name], unit)),
                        ])}
                      />
                    </td>
                  </tr>
                )}
              </Fragment>
            ))}
          </tbody>
        </table>
      </div>
      {kept.length === 0 && rows.length > 0 && (
        <Empty title="No row matches" icon="search">
          Try fewer words, or clear the filter.
        </Empty>
      )}
      <Pager page={page} pageSize={pageSize} state={state} all={rows.length} />
    </Card>
  );
}

/** One table of an answer, or some of its rows; nothing if there are none. */
export function AnswerTable(
  props: TableOptions & { answer: Answer; table: string; rows?: readonly Row[] },
) {
  const { answer, table } = props;
  const declared = useSpec(answer.analysis)?.tables;
  const spec = (answer.specs ?? declared)?.find(({ name }) => name === table);
  const rows = props.rows ?? rowsOf(answer, table);
  return rows.length === 0 ? null : <DataTable {...props} id={table} spec={spec} rows={rows} />;
}
