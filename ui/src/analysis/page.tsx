import type { ComponentType } from "preact";
import { useAnalysis } from "../api/query";
import type { Answer } from "../api/types";
import { pick, useParams } from "../routing/route";
import { Options } from "./options";
import { AwaitSelection } from "./selection";

/** Makes the page of an analysis: controls for the named options, and then its answer. */
export function pageOf(
  analysis: string,
  View: ComponentType<{ answer: Answer }>,
  options: readonly string[] = [],
  table?: string,
) {
  return () => (
    <>
      <Options analysis={analysis} names={options} />
      <AwaitSelection table={table} query={useAnalysis(analysis, pick(useParams(), options))}>
        {(answer) => <View answer={answer} />}
      </AwaitSelection>
    </>
  );
}
