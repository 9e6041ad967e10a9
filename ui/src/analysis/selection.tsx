// What the options Steps, Kind and Phase leave of a capture.

import type { ComponentChildren } from "preact";
import type { Query } from "../api/query";
import { rowsOf } from "../api/rows";
import type { Answer } from "../api/types";
import { pick, setParams, useParams } from "../routing/route";
import { Button } from "../widgets/controls";
import { AwaitAnswer, Empty } from "../widgets/states";
import { STEP_OPTIONS } from "./options";

function useSelects(): boolean {
  const params = useParams();
  return STEP_OPTIONS.some((name) => params[name]);
}

/** What a page's totals are of, for its headings. */
export const useCoverage = () => (useSelects() ? "chosen steps" : "whole capture");

/** Like `AwaitAnswer`, but it says so if the choice of steps is why there is nothing to show. */
export function AwaitSelection(props: {
  query: Query<Answer>;
  /** The table that the page needs. By default, any table will do. */
  table?: string;
  children: (answer: Answer) => ComponentChildren;
}) {
  const selects = useSelects();
  const show = (answer: Answer) => {
    const noStep = answer.caveats.some(({ code }) => code === "no-steps-selected");
    const tables = props.table ? [props.table] : Object.keys(answer.tables);
    const isEmpty = tables.every((table) => rowsOf(answer, table).length === 0);
    if (!selects || !(noStep || isEmpty)) return props.children(answer);
    return (
      <Empty
        title={noStep ? "No step matches" : "The chosen steps have nothing of this kind"}
        icon="search"
      >
        <Button label="Show the whole capture" onClick={() => setParams(pick({}, STEP_OPTIONS))} />
      </Empty>
    );
  };
  return <AwaitAnswer query={props.query}>{show}</AwaitAnswer>;
}
