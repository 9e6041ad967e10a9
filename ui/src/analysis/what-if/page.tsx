import { snapshot } from "../../api/client";
import { useAnalysis } from "../../api/query";
import { num, rowsOf, sumOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { formatCount } from "../../base/format";
import { focusForScrolling } from "../../base/hooks";
import { pick, useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { Card, Caveats } from "../../widgets/layout";
import { Await, Empty } from "../../widgets/states";
import { Options } from "../options";
import {
  type Change,
  hasChange,
  linkToChanges,
  optionsOf,
  parseChange,
  useChanges,
} from "./changes";
import { Editor } from "./editor";
import { Prediction } from "./prediction";
import { Schedule } from "./schedule";

const OPTIONS = ["steps", "kind"];

/** The prediction is above the levers, and may be out of view. */
function showTop(): void {
  const main = document.querySelector("main");
  main?.scrollTo(0, 0);
  focusForScrolling(main);
}

function Levers({ answer, changes }: { answer: Answer; changes: readonly Change[] }) {
  const kinds = rowsOf(answer, "prediction");
  if (rowsOf(answer, "levers").length === 0) {
    return kinds.some((row) => row.predicted_ms !== null) ? (
      <Empty title="No lever">None of the changes that were tried would shorten the step.</Empty>
    ) : null;
  }
  const renderCell = (row: Row, column: string) => {
    if (column !== "value") return undefined;
    const value = text(row, "value");
    if (snapshot) return <span class="lever">{value}</span>;
    const change = parseChange(text(row, "option"), value);
    return hasChange(changes, change) ? (
      <span class="lever">
        <span class="tag">applied</span> {value}
      </span>
    ) : (
      <a class="lever" href={linkToChanges([...changes, change])} onClick={showTop}>
        {value}
      </a>
    );
  };
  return (
    <AnswerTable
      answer={answer}
      table="levers"
      note={`The changes that would gain the most, each by itself. ${
        snapshot
          ? "To try others, open the capture with stepscope serve."
          : "Click one to apply it."
      }`}
      columns={`${kinds.length > 1 ? "kind " : ""}option value predicted_ms gain_ms meaning`}
      renderCell={renderCell}
    />
  );
}

function Dependencies({ answer }: { answer: Answer }) {
  const edges = rowsOf(answer, "edges");
  const total = (column: string) => formatCount(sumOf(edges, column));
  return (
    <AnswerTable
      answer={answer}
      table="edges"
      title="Dependencies"
      note={`The replay follows ${total("recorded")} that the profile records, and ${total("inferred")} that were inferred from timing or order.`}
      rows={edges.filter((row) => num(row, "recorded") + num(row, "inferred") > 0)}
    />
  );
}

function Outcome({ answer }: { answer: Answer }) {
  const kinds = rowsOf(answer, "prediction");
  const schedule = rowsOf(answer, "schedule");
  const changed = rowsOf(answer, "changes").length > 0;
  const kind = text(kinds[0], "kind");
  return (
    <>
      <Caveats caveats={answer.caveats} />
      {kinds.length === 0 && (
        <Empty title="Nothing to replay">It needs device work in the chosen steps.</Empty>
      )}
      {kinds.map((row) => (
        <Prediction answer={answer} row={row} changed={changed} />
      ))}
      {changed && schedule.length > 0 && (
        <Card
          title="Measured and predicted"
          note={`${
            kind ? `The median ${kind} step and its gap` : "The capture's device work"
          }, on the busiest tracks of up to four hosts. Short neighbours are one bar, named after the longest.`}
        >
          <Schedule rows={schedule} />
        </Card>
      )}
    </>
  );
}

export function WhatIfPage() {
  const options = pick(useParams(), snapshot ? [] : OPTIONS);
  const inAddress = useChanges();
  const changes = snapshot ? [] : inAddress;
  const changed = changes.length > 0;
  // Only the answer without changes has the levers.
  const unchanged = useAnalysis("what-if", options);
  const withChanges = useAnalysis(changed ? "what-if" : null, {
    ...options,
    ...optionsOf(changes),
  });
  const query = changed ? withChanges : unchanged;
  return (
    <>
      <Options analysis="what-if" names={OPTIONS} />
      {!snapshot && <Editor changes={changes} options={options} query={query} />}
      {!(changed && query.error) && (
        <Await query={query}>{(answer) => <Outcome answer={answer} />}</Await>
      )}
      {unchanged.data && (
        <div class="stack" aria-busy={unchanged.loading}>
          <Levers answer={unchanged.data} changes={changes} />
          <Dependencies answer={query.data ?? unchanged.data} />
        </div>
      )}
    </>
  );
}
