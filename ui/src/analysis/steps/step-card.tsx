import { useMemo } from "preact/hooks";
import { useAnalysis } from "../../api/query";
import { distinct, num, rowsOf, sumOf, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { groupBy, highestFirst, maxBy } from "../../base/collections";
import { useParams } from "../../routing/route";
import { Select } from "../../widgets/controls";
import { Card } from "../../widgets/layout";
import { Await, Empty } from "../../widgets/states";
import { StepChart } from "./step-chart";

/** Keeps the steps of one kind: the one that the user chose, or else the one with the most time. */
export function useStepsOfOneKind(steps: readonly Row[], leading?: string) {
  const chosen = useParams().step_kind ?? leading;
  return useMemo(() => {
    const byKind = groupBy(steps, (row) => text(row, "kind"));
    const groups = highestFirst(byKind, ([, rows]) => sumOf(rows, "duration_ms"));
    const [kind = "", rows = []] = groups.find(([name]) => name === chosen) ?? groups[0] ?? [];
    const picker = groups.length > 1 && (
      <Select
        label="Kind"
        value={kind}
        choices={groups.map(([name]) => [name, name])}
        param="step_kind"
      />
    );
    return { rows, picker };
  }, [steps, chosen]);
}

export function StepCard(props: { title: string; kind?: string; parts?: readonly string[] }) {
  const query = useAnalysis("steps");
  const { host = "" } = useParams();
  const { rows, picker } = useStepsOfOneKind(rowsOf(query.data, "steps"), props.kind);
  const hosts = distinct(rows, "host");
  const measure = `${props.parts?.[0] ?? "duration"}_ms`;
  const steps =
    hosts.length === 1 || hosts.includes(host)
      ? rows.filter((row) => hosts.length === 1 || row.host === host)
      : [...groupBy(rows, (row) => num(row, "step"))]
          .sort((a, b) => a[0] - b[0])
          .map(([, group]) => maxBy(group, (row) => num(row, measure)));
  const actions = (
    <>
      {picker}
      {hosts.length > 1 && (
        <Select
          label="Host"
          value={host}
          choices={[["", "slowest in each step"], ...hosts.map((name) => [name, name] as const)]}
          param="host"
        />
      )}
    </>
  );
  return (
    <Card title={props.title} actions={actions}>
      <Await query={query}>
        {() =>
          steps.length > 0 ? (
            <StepChart steps={steps} parts={props.parts} />
          ) : (
            <Empty title="No steps">
              The capture marks none, and nothing in it repeats. Capture two or more steps to see
              their times.
            </Empty>
          )
        }
      </Await>
    </Card>
  );
}
