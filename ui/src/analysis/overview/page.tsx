import { snapshot } from "../../api/client";
import { useAnalysis } from "../../api/query";
import { num, numOrNull, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { formatCell, formatPercent, plural } from "../../base/format";
import { linkTo, useParams } from "../../routing/route";
import { Goodput } from "../../runs/goodput";
import { linkToRun } from "../../runs/links";
import { AnswerTable } from "../../table/table";
import { Card, CaveatList, Caveats, Stat } from "../../widgets/layout";
import { Await } from "../../widgets/states";
import { StepCard } from "../steps/step-card";
import { Breakdown } from "./breakdown";
import { Verdict } from "./verdict";

function Headline({ summary }: { summary: Row }) {
  const ms = (column: string) => formatCell(summary[column], "ms");
  const kind = text(summary, "device_kind").toUpperCase();
  const hasSteps = numOrNull(summary, "step_ms") !== null;
  const slowed = num(summary, "profiler_overhead_ms") > 0;
  const unknownCost = num(summary, "unknown_cost_fraction");
  const ofPeak = [
    summary.bandwidth_utilization != null &&
      `${formatCell(summary.bandwidth_utilization, "fraction")} of peak bandwidth`,
    unknownCost >= 0.005 && `without ${formatPercent(unknownCost)} of op time`,
  ].filter(Boolean);
  return (
    <div class="stats">
      <Stat
        label="Devices"
        value={`${num(summary, "devices")} × ${text(summary, "device_model") || kind}`}
        note={`${plural(num(summary, "hosts"), "host")}, ${plural(num(summary, "events"), "event")}`}
      />
      {slowed && (
        <Stat
          label="Step without the profiler"
          value={ms("unprofiled_step_ms")}
          note={`profiling adds ${ms("profiler_overhead_ms")}`}
          hint="With its gap, as the run timed the steps beside this capture. Findings leave out what profiling adds."
        />
      )}
      <Stat
        label={slowed ? "Median profiled step" : "Median step"}
        value={ms("step_ms")}
        note={
          hasSteps
            ? `mean ${ms("step_mean_ms")}, ${ms("step_min_ms")} to ${ms("step_max_ms")}`
            : "no steps were found"
        }
      />
      <Stat
        label={summary.steps_inferred ? "Steps (inferred)" : "Steps"}
        value={formatCell(summary.steps, "integer")}
        note={`${hasSteps ? `${num(summary, "steps_used")} used, ` : ""}capture of ${ms("span_ms")}`}
        hint={text(summary, "step_kind")}
      />
      <Stat
        label="Devices busy"
        value={formatCell(summary.busy_fraction, "fraction")}
        note="over the whole capture"
      />
      {summary.flop_utilization != null && (
        <Stat
          label="Of peak FLOP/s"
          value={formatCell(summary.flop_utilization, "fraction")}
          note={ofPeak.join(", ")}
          hint="In the mean step and its gap, less what profiling added, of the 16-bit peak. Ops of unknown cost are left out."
        />
      )}
    </div>
  );
}

/** The report has a goodput only if its path is a run, or a capture of one. */
function OfRun({ report }: { report: Answer }) {
  const { path = "" } = useParams();
  const run = path.replace(/\/plugins\/profile\/[^/]*\/?$/, "");
  const productive = rowsOf(report, "goodput").find((row) => row.class === "productive");
  if (!productive || snapshot) return null;
  return (
    <p>
      Of the run <a href={linkToRun(run)}>{run.split("/").at(-1)}</a>
      {num(productive, "share") > 0 &&
        `, whose goodput is ${formatPercent(num(productive, "share"))}`}
      .
    </p>
  );
}

function Overview({ report }: { report: Answer }) {
  const summary = rowsOf(report, "summary")[0] ?? {};
  const hasSteps = rowsOf(report, "top_ops").some((row) => num(row, "per_step_ms") > 0);
  const dumps = num(summary, "dumps") > 0 && (
    <>
      <div class="toolbar">
        <a class="button" href={linkTo("memory")}>
          Memory over time
        </a>
        <a class="button" href={linkTo("hang")}>
          Who waits for whom
        </a>
      </div>
      <AnswerTable
        answer={report}
        table="holders"
        note={`At the peak of ${formatCell(summary.peak_bytes, "bytes")}.`}
      />
    </>
  );
  if (num(summary, "hosts") === 0) {
    return (
      <>
        <OfRun report={report} />
        <Caveats caveats={report.caveats} />
        <Verdict report={report} />
        {dumps}
        <Goodput answer={report} />
      </>
    );
  }
  return (
    <>
      <OfRun report={report} />
      <Headline summary={summary} />
      <Caveats caveats={report.caveats} />
      <Verdict report={report} />
      {dumps}
      <AnswerTable
        answer={report}
        table="kinds"
        title="Kinds of step"
        note={
          <>
            The figures above and below are for the first.{" "}
            <a href={linkTo("inference")}>See throughput and latency</a>
          </>
        }
      />
      <div class="split">
        <StepCard title="Step time" kind={text(summary, "step_kind")} />
        <Breakdown report={report} summary={summary} />
      </div>
      <AnswerTable
        answer={report}
        table="top_ops"
        covers={hasSteps ? "steady steps" : "whole capture"}
        note={
          <>
            The ops with the most time. <a href={linkTo("ops")}>See all ops</a>
          </>
        }
        columns={`op category scope source ${hasSteps ? "per_step_ms" : "self_ms"} share`}
      />
      <Goodput answer={report} />
      {report.caveats.length > 0 && (
        <Card
          title="Caveats"
          note="What was repaired, left out or guessed in reading this capture."
        >
          <CaveatList caveats={report.caveats} />
        </Card>
      )}
    </>
  );
}

export function OverviewPage() {
  return <Await query={useAnalysis("report")}>{(report) => <Overview report={report} />}</Await>;
}
