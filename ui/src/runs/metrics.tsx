import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { routeOf } from "../api/client";
import { useAnswers } from "../api/query";
import { num, numOrNull, rowsOf, text } from "../api/rows";
import type { Answer, Row } from "../api/types";
import { clamp, groupBy, sum, toggleItem } from "../base/collections";
import { plural } from "../base/format";
import { go, linkHere, listOf, setParams, useParams } from "../routing/route";
import { Button, Flag, Pager, SearchBox, Segmented } from "../widgets/controls";
import { Card } from "../widgets/layout";
import { Await, Empty } from "../widgets/states";
import { runColor } from "./links";
import { MetricChart } from "./metric-chart";
import { runOf } from "./phase";
import {
  distinctMetrics,
  formatMetric,
  keyOf,
  lineOf,
  marksOf,
  type Metric,
  metricOf,
  type RunSource,
} from "./series";

const CHARTS_A_PAGE = 12;
const POINTS = 800;

export interface ChartedRun {
  name: string;
  details: Answer;
}

const byMetric = (rows: readonly Row[]) => groupBy(rows, (row) => keyOf(metricOf(row)));

const sourceOf = ({ name, details }: ChartedRun, index: number, metrics?: Answer): RunSource => ({
  name,
  index,
  origin: Date.parse(text(runOf(details), "created")) / 1000 || 0,
  captures: rowsOf(details, "captures"),
  attempts: rowsOf(details, "attempts"),
  averages: byMetric(rowsOf(details, "averages")),
  points: byMetric(rowsOf(metrics, "metrics")),
});

function Figure({ metric, runs }: { metric: Metric; runs: readonly RunSource[] }) {
  const params = useParams();
  const key = keyOf(metric);
  const { byTime, lines, marks } = useMemo(() => {
    const rowsIn = (run: RunSource) => run.points.get(key) ?? [];
    const stepless = runs
      .map(rowsIn)
      .some((rows) => rows.length > 0 && rows.every((row) => row.step === null));
    const byTime = params.x === "time" || metric.kind === "system" || stepless;
    return {
      byTime,
      lines: runs.map((run) => lineOf(run, rowsIn(run), byTime)),
      marks: runs.flatMap((run) => marksOf(run, metric, rowsIn(run), byTime)),
    };
  }, [runs, key, params.x]);
  const averages = runs.map((run) => run.averages.get(key)?.[0]);
  const nonfinite = sum(averages.map((row) => num(row, "nonfinite")));
  // A rate is noisy from step to step, so show its mean in place of its last value.
  const figure = averages[0]?.rate ? "mean" : "last";
  const value = numOrNull(averages[0], figure);
  const ownKind = !["train", "system"].includes(metric.kind);
  const title = metric.name + (ownKind ? ` (${metric.kind})` : "");
  return (
    <figure class="metric" aria-label={title}>
      <figcaption>
        <b class="clip" title={title}>
          {title}
        </b>
        {nonfinite > 0 && <span class="tag worse">{plural(nonfinite, "value")} not finite</span>}
        <span class="grow" />
        {runs.length === 1 && value !== null && (
          <span class="number muted">
            {figure} {formatMetric(metric, value, 4)}
          </span>
        )}
      </figcaption>
      <MetricChart {...{ title, metric, lines, marks, byTime }} />
    </figure>
  );
}

function Figures(props: { runs: readonly ChartedRun[]; metrics: Metric[]; answers: Answer[] }) {
  const { runs, answers } = props;
  const { hide } = useParams();
  const charted = useMemo(
    () =>
      runs
        .map((run, i) => sourceOf(run, i, answers[i]))
        .filter(({ index }) => !listOf(hide).includes(String(index + 1))),
    [runs, answers, hide],
  );
  const thinned = answers.some(({ caveats }) => caveats.some((c) => c.code === "metrics-thinned"));
  return (
    <>
      <div class="metrics">
        {props.metrics.map((metric) => (
          <Figure key={keyOf(metric)} metric={metric} runs={charted} />
        ))}
      </div>
      <div class="note legend metric-key">
        <span>
          <i class="key-capture" /> Capture
        </span>
        <span>
          <i class="key-profiled" /> Profiled
        </span>
        <span>
          <i class="key-warm-up" /> Warm-up
        </span>
        <span>▲ Off the scale</span>
        <span>
          <i class="key-nonfinite" /> NaN or infinite
        </span>
        {charted.some(({ attempts }) => attempts.length > 1) && <span>↻ Resumed</span>}
        {thinned && (
          <span>Thinned to each interval's highest and lowest: zoom in for every point.</span>
        )}
      </div>
    </>
  );
}

/** The legend, in which a click hides a run or shows it again. */
function RunToggles({ runs }: { runs: readonly ChartedRun[] }) {
  const hidden = listOf(useParams().hide);
  return (
    <div class="note legend run-toggles" role="group" aria-label="Runs shown">
      {runs.map(({ name }, i) => (
        <button
          aria-pressed={!hidden.includes(String(i + 1))}
          onClick={() => setParams({ hide: toggleItem(hidden, String(i + 1)).join(",") })}
        >
          <i class="swatch" style={{ background: runColor(i) }} />
          {name}
        </button>
      ))}
    </div>
  );
}

/** A chart for each metric, with a line for each run. */
export function Metrics(props: {
  runs: readonly ChartedRun[];
  refreshMs: number;
  actions?: ComponentChildren;
}) {
  const { runs } = props;
  const { find = "", x = "step", from, to, charts } = useParams();
  const all = distinctMetrics(runs.flatMap(({ details }) => rowsOf(details, "averages")));
  const found = all.filter(({ name }) => name.toLowerCase().includes(find.toLowerCase()));
  const pages = Math.ceil(found.length / CHARTS_A_PAGE);
  const page = clamp(Number(charts) || 1, 1, pages);
  const metrics = found.slice((page - 1) * CHARTS_A_PAGE, page * CHARTS_A_PAGE);
  const routes = runs.map(({ details }) =>
    routeOf("runs/metrics", {
      path: text(runOf(details), "path"),
      name: metrics.map(({ name }) => name),
      // Chart the same process as the averages describe.
      process: num(rowsOf(details, "averages")[0], "process"),
      first_step: from,
      last_step: to,
      points: POINTS,
    }),
  );
  const query = useAnswers(metrics.length > 0 ? routes : [], props.refreshMs);
  const zoomed = `${from ?? 0} to ${to ?? "the end"}`;
  const showAll = () => go(linkHere({ from: null, to: null }));
  const actions = (
    <>
      {(from ?? to) && (
        <Button label={`Steps ${zoomed}: show all`} aria-pressed onClick={showAll} />
      )}
      {props.actions}
      <Segmented
        label="Horizontal axis"
        choices={[
          ["step", "Step"],
          ["time", "Time"],
        ]}
        value={x}
        param="x"
      />
      <Flag label="Log scale" param="log" />
      <SearchBox label="Find a metric" onInput={(find) => setParams({ find, charts: null })} />
    </>
  );
  return (
    <Card
      title="Metrics"
      note="Drag across a chart to zoom in. The SDK times steps in seconds."
      actions={actions}
    >
      {runs.length > 1 && <RunToggles runs={runs} />}
      {all.length === 0 ? (
        <Empty title="No metric yet" icon="runs">
          <code>run.step</code> and <code>run.log</code> record them.
        </Empty>
      ) : metrics.length === 0 ? (
        <Empty title="No metric matches" icon="search" />
      ) : (
        <Await query={query}>{(answers) => <Figures {...{ runs, metrics, answers }} />}</Await>
      )}
      {pages > 1 && (
        <Pager {...{ page, pages }} noun="charts" onPage={(charts) => setParams({ charts })}>
          Page {page} of {pages}, {plural(found.length, "metric")}
        </Pager>
      )}
    </Card>
  );
}
