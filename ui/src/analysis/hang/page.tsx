import { num, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { groupBy } from "../../base/collections";
import { AnswerTable } from "../../table/table";
import { Icon } from "../../widgets/icons";
import { Card, Prose } from "../../widgets/layout";
import { Empty } from "../../widgets/states";
import { pageOf } from "../page";

const MOST_IN_A_COLUMN = 8;

const ranks = (list: string) => `${/\D/.test(list) ? "ranks" : "rank"} ${list}`;

function Wait({ wait }: { wait: Row }) {
  return (
    <li class="wait" title={text(wait, "stack").replaceAll(";", "\n")}>
      <b>{ranks(text(wait, "waiting"))}</b>
      <span class="note">
        in {wait.collective} {wait.sequence} of group {wait.group}{" "}
        {wait.description === "undefined" ? "" : wait.description}
      </span>
      {wait.waits_for && <span>for {ranks(text(wait, "waits_for"))}</span>}
    </li>
  );
}

/** A column for each step away from the root, which is on the right. */
function Chain({ waits, suspects }: { waits: readonly Row[]; suspects: readonly Row[] }) {
  const columns = [...groupBy(waits, (wait) => num(wait, "depth")).values()].reverse();
  const more = (all: readonly Row[]) =>
    all.length > MOST_IN_A_COLUMN && <li class="note">and {all.length - MOST_IN_A_COLUMN} more</li>;
  return (
    <div class="chain">
      {columns.map((column) => (
        <ul>
          {column.slice(0, MOST_IN_A_COLUMN).map((wait) => (
            <Wait wait={wait} />
          ))}
          {more(column)}
        </ul>
      ))}
      {suspects.length > 0 && (
        <ul>
          {suspects.slice(0, MOST_IN_A_COLUMN).map((suspect) => (
            <li class="wait root">
              <b>rank {suspect.rank}</b>
              <span>{suspect.evidence}</span>
            </li>
          ))}
          {more(suspects)}
        </ul>
      )}
    </div>
  );
}

function Hang({ answer }: { answer: Answer }) {
  const [summary] = rowsOf(answer, "summary");
  const [waits, suspects] = [rowsOf(answer, "waits"), rowsOf(answer, "suspects")];
  if (waits.length + suspects.length + rowsOf(answer, "threads").length === 0) {
    return (
      <Empty title={text(summary, "verdict")}>
        <Prose>{text(summary, "advice")}</Prose>
      </Empty>
    );
  }
  return (
    <>
      <section class={summary?.hung ? "card verdict failing" : "card verdict"} aria-label="Verdict">
        <header>
          <Icon name={summary?.hung ? "warning" : "info"} />
          <p>
            {text(summary, "verdict")} <Prose>{text(summary, "advice")}</Prose>
          </p>
        </header>
      </section>
      {waits.length + suspects.length > 0 && (
        <Card title="Who waits for whom" note="Each column waits for those to its right.">
          <Chain waits={waits} suspects={suspects} />
        </Card>
      )}
      {["suspects", "waits", "threads"].map((table) => (
        <AnswerTable answer={answer} table={table} />
      ))}
    </>
  );
}

export const HangPage = pageOf("hang", Hang);
