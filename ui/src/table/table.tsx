import { type ComponentChildren, Fragment } from "preact";
import { useSpec } from "../api/catalog";
import { rowsOf } from "../api/rows";
import type { Answer, ColumnSpec, Row, TableSpec } from "../api/types";
import { clamp, toggleItem } from "../base/collections";
import { formatCell, formatCount, plural, titleOf } from "../base/format";
import { useScrollToCurrentRow } from "../base/hooks";
import { isChosenOp } from "../routing/chosen-op";
import { useParams } from "../routing/route";
import { Button, IconButton, Pager, Popover, SearchBox } from "../widgets/controls";
import { Icon } from "../widgets/icons";
import { Card, Facts, Prose } from "../widgets/layout";
import { Empty } from "../widgets/states";
import { withTip } from "../widgets/tooltip";
import { alignment, CellContent, isNumeric } from "./cell";
import { downloadCsv } from "./csv";
import { type TableState, useOpenedRow, useTableState } from "./state";

interface TableOptions {
  title?: string;
  covers?: string;
  note?: ComponentChildren;
  /** The columns to show at first: a list, or names with spaces between. By default, no details. */
  columns?: string | readonly string[];
  pageSize?: number;
  /** False where the column `op` does not name an op of this capture. */
  linksOps?: boolean;
  /** Draws a cell, or returns undefined to get the usual one. */
  renderCell?: (row: Row, column: string) => ComponentChildren;
  /** Whether to scroll to the chosen op's row when the page opens. */
  scrollsToOp?: boolean;
  /** For columns that the user named: all are shown, and no name or value is reworded. */
  verbatim?: boolean;
}

function ColumnMenu({ state, verbatim }: { state: TableState; verbatim?: boolean }) {
  const names = state.shown.map((column) => column.name);
  const toggle = (name: string) => {
    const next = toggleItem(names, name);
    state.set({ columns: next.map((one) => one.replaceAll(",", "%2C")).join(",") });
  };
  return (
    <Popover icon="columns" label="Columns">
      {state.columns.map(({ name, meaning }) => (
        <label class="column-choice" key={name}>
          <input type="checkbox" checked={names.includes(name)} onChange={() => toggle(name)} />
          <span>
            {!verbatim && <b>{titleOf(name)}</b>} <code>{name}</code>
            <small class="note">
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
    <th class={alignment(column)} aria-sort={active ? order : undefined}>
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

function RowPager(props: { page: number; pageSize: number; state: TableState; all: number }) {
  const { page, pageSize, state, all } = props;
  const count = state.matchingRows.length;
  if (count <= pageSize && count === all) return null;
  const [first, last] = [(page - 1) * pageSize + 1, Math.min(count, page * pageSize)];
  return (
    <Pager
      page={page}
      pages={Math.ceil(count / pageSize)}
      noun="page"
      onPage={(page) => state.set({ page })}
    >
      {count > pageSize && `${formatCount(first)}–${formatCount(last)} of `}
      {plural(count, "row")}
      {count < all && `, filtered from ${formatCount(all)}`}
    </Pager>
  );
}

export function DataTable(
  props: TableOptions & { id: string; spec?: Partial<TableSpec>; rows: readonly Row[] },
) {
  const { id, spec, rows, pageSize = 25, linksOps = true, verbatim } = props;
  const titleFor = verbatim ? String : titleOf;
  const params = useParams();
  const preferred = typeof props.columns === "string" ? props.columns.split(" ") : props.columns;
  const state = useTableState(id, spec?.columns, rows, preferred, verbatim);
  const [opened, toggleOpened] = useOpenedRow(rows);
  const { matchingRows, shown } = state;
  const isChosen = (row: Row) => linksOps && isChosenOp(row, params);
  const chosenPage = params.op ? Math.floor(matchingRows.findIndex(isChosen) / pageSize) + 1 : 1;
  const page = clamp(state.page ?? chosenPage, 1, Math.ceil(matchingRows.length / pageSize));

  // Columns of long text share the width that the other columns leave.
  const long = shown.filter(({ name }) =>
    matchingRows
      .slice(0, 100)
      .some((row) => String(row[name] ?? "").length > 24 && typeof row[name] === "string"),
  ).length;
  const textWidth = Math.max(14, (92 - 7.8 * (shown.length - long)) / Math.max(1, long));
  const scroller = useScrollToCurrentRow(!!props.scrollsToOp);

  const actions = (
    <>
      {(rows.length > 1 || state.filter) && (
        <SearchBox
          label="Filter"
          value={state.filter}
          onInput={(find) => state.set({ find, page: null })}
        />
      )}
      <ColumnMenu state={state} verbatim={verbatim} />
      <Button
        icon="download"
        label="CSV"
        title="Download these rows with every column, at full precision"
        onClick={() => downloadCsv(id, state.columns, matchingRows)}
      />
    </>
  );
  const note = props.note ?? <Prose>{spec?.meaning ?? ""}</Prose>;
  return (
    <Card
      title={props.title ?? titleOf(id)}
      covers={props.covers}
      note={note}
      actions={actions}
      flush
    >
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
            {matchingRows.slice((page - 1) * pageSize, page * pageSize).map((row, i) => (
              <Fragment key={i}>
                <tr aria-current={isChosen(row) || undefined}>
                  <td class="opener">
                    <IconButton
                      icon={row === opened ? "down" : "right"}
                      label="Show every field"
                      onClick={() => toggleOpened(row)}
                    />
                  </td>
                  {shown.map((column) => (
                    <td class={alignment(column)} data-column={column.name}>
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
      {matchingRows.length === 0 && rows.length > 0 && (
        <Empty title="No row matches" icon="search">
          Try fewer words, or clear the filter.
        </Empty>
      )}
      <RowPager page={page} pageSize={pageSize} state={state} all={rows.length} />
    </Card>
  );
}

/** Shows one table of an answer, or the given rows of it. An empty table is not shown. */
export function AnswerTable(
  props: TableOptions & { answer: Answer; table: string; rows?: readonly Row[] },
) {
  const { answer, table } = props;
  const declared = useSpec(answer.analysis)?.tables;
  const spec = (answer.specs ?? declared)?.find(({ name }) => name === table);
  const rows = props.rows ?? rowsOf(answer, table);
  return rows.length === 0 ? null : <DataTable {...props} id={table} spec={spec} rows={rows} />;
}
