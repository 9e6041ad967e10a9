import { useMemo } from "preact/hooks";
import { StepChart } from "../charts/step-chart";
import { Select } from "../components/controls";
import { Card } from "../components/layout";
import { Await, Empty } from "../components/states";
import { useAnalysis } from "../lib/query";
import { setParams, useParams } from "../lib/route";
import { amount, distinct, groupBy, rowsOf, sum, text } from "../lib/rows";
import type { Row } from "../lib/types";

/** Kinds are never mixed: the chosen one, or else the one with the most time. */
export function useStepsOfOneKind(steps: readonly Row[], leading?: string) {
  const chosen = useParams().step_kind ?? leading;
  return useMemo(() => {
    const time = (rows: Row[]) => sum(rows.map((row) => amount(row, "duration_ms")));
    const groups = [...groupBy(steps, (row) => text(row, "kind"))].sort(
      (a, b) => time(b[1]) - time(a[1]),
    );
    const [kind = "", rows = []] = groups.find(([name]) => name === chosen) ?? groups[0] ?? [];
    const picker = groups.length > 1 && (
      <Select
        label="Kind"
        value={kind}
        choices={groups.map(([name]) => [name, name])}
        onChange={(value) => setParams({ step_kind: value })}
      />
    );
    return { rows, picker };
  }, [steps, chosen]);
}

const NO_STEPS: Row[] = [];

export function StepCard(props: { title: string; kind?: string; parts?: readonly string[] }) {
  const query = useAnalysis("steps");
  const { host = "" } = useParams();
  const { rows, picker } = useStepsOfOneKind(
    query.data ? rowsOf(query.data, "steps") : NO_STEPS,
    props.kind,
  );
  const hosts = distinct(rows, "host");
  const measure = `${props.parts?.[0] ?? "duration"}_ms`;
  const slowest = (group: Row[]) =>
    group.reduce((a, b) => (amount(b, measure) > amount(a, measure) ? b : a));
  const steps =
    hosts.length === 1 || hosts.includes(host)
      ? rows.filter((row) => hosts.length === 1 || row.host === host)
      : [...groupBy(rows, (row) => amount(row, "step"))]
          .sort((a, b) => a[0] - b[0])
          .map(([, group]) => slowest(group));
  const actions = (
    <>
      {picker}
      {hosts.length > 1 && (
        <Select
          label="Host"
          value={host}
          choices={[["", "slowest in each step"], ...hosts.map((name) => [name, name] as const)]}
          onChange={(value) => setParams({ host: value })}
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
