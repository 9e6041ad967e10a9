import { useContext } from "preact/hooks";
import { Captures } from "../../api/catalog";
import { routeOf } from "../../api/client";
import { useQuery } from "../../api/query";
import { num, numOrNull, rowsOf, text } from "../../api/rows";
import type { Answer, Row, Unit } from "../../api/types";
import { formatCell, formatMs, formatPercent, signed, titleOf } from "../../base/format";
import { type Bar, BarList } from "../../charts/bar-list";
import { pick, setParams, useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { type Choice, IconButton, Select } from "../../widgets/controls";
import { Icon } from "../../widgets/icons";
import { Card, Caveats, type Figure, Stats } from "../../widgets/layout";
import { Await, Empty } from "../../widgets/states";
import { Options, STEP_OPTIONS } from "../options";

const COMPARED: [label: string, suffix: string, unit: Unit][] = [
  ["Median step", "ms", "ms"],
  ["FLOPs in a step", "flops", "flops"],
  ["Memory traffic", "bytes", "bytes"],
  ["Peak memory", "peak_bytes", "bytes"],
];

function figureOf(summary: Row, label: string, suffix: string, unit: Unit): Figure | false {
  const before = numOrNull(summary, `before_${suffix}`);
  const after = numOrNull(summary, `after_${suffix}`);
  if (before === null && after === null) return false;
  const change =
    before && after !== null ? signed(Number((after / before - 1).toFixed(3)), formatPercent) : "";
  const noise =
    suffix === "ms" && summary.noise_ms != null
      ? `, noise ±${formatCell(summary.noise_ms, "ms")}`
      : "";
  const value = `${formatCell(before, unit)} → ${formatCell(after, unit)}`;
  return [label, value, change && change + noise];
}

function barOf(label: string, row: Row): Bar {
  const value = num(row, "change_ms");
  return {
    label,
    value,
    shown: signed(value, formatMs),
    note: row.blamed ? "blamed" : "",
    color: value > 0 ? "var(--bad)" : "var(--good)",
  };
}

function Changes({ answer }: { answer: Answer }) {
  const summary = rowsOf(answer, "summary")[0] ?? {};
  const scopes = rowsOf(answer, "changes").slice(0, 8);
  const parts = rowsOf(answer, "breakdown");
  const table = (name: string, title?: string) => (
    <AnswerTable answer={answer} table={name} title={title} pageSize={10} linksOps={false} />
  );
  return (
    <>
      <section class="card verdict" aria-label="Verdict">
        <header>
          <Icon name="diff" />
          <p>{text(summary, "verdict")}</p>
        </header>
      </section>
      <Caveats caveats={answer.caveats} />
      <Stats figures={COMPARED.map((compared) => figureOf(summary, ...compared))} />
      <div class="split even">
        {scopes.length > 0 && (
          <Card title="Largest changes by scope" note="In a step, on one device.">
            <BarList bars={scopes.map((row) => barOf(text(row, "scope") || "(no scope)", row))} />
          </Card>
        )}
        {parts.length > 0 && (
          <Card title="By part of the step" note="In the mean step and its gap.">
            <BarList bars={parts.map((row) => barOf(titleOf(text(row, "part")), row))} />
          </Card>
        )}
      </div>
      {table("sizes", "Batches that both servers ran")}
      {table("holders", "Source lines at the peak")}
      {table("changes", "Scopes")}
      {table("ops")}
      {table("kernels")}
      {table("collectives")}
      {table("memory")}
    </>
  );
}

export function DiffPage() {
  const params = useParams();
  const { captures } = useContext(Captures);
  const { before = "", after = params.path ?? "" } = params;
  const query = useQuery<Answer>(
    before && after ? routeOf("diff", { before, after, ...pick(params, STEP_OPTIONS) }) : null,
  );
  const unlisted = [...new Set([before, after])].filter(
    (path) => path && !captures.some((capture) => capture.path === path),
  );
  const choices: Choice[] = [
    ["", "choose a capture"],
    ...captures.map(({ path, name }): Choice => [path, name ?? path]),
    ...unlisted.map((path): Choice => [path, path]),
  ];
  return (
    <>
      <Options analysis="diff" names={before && after ? ["steps", "kind"] : []}>
        <Select label="Before" value={before} choices={choices} param="before" />
        <IconButton
          icon="collectives"
          label="Swap before and after"
          disabled={!before || !after}
          onClick={() => setParams({ before: after, after: before })}
        />
        <Select label="After" value={after} choices={choices} param="after" />
      </Options>
      {before && after ? (
        <Await query={query}>{(answer) => <Changes answer={answer} />}</Await>
      ) : (
        <Empty
          title={captures.length > 1 ? "Choose two captures" : "A diff needs a second capture"}
          icon="diff"
        >
          {captures.length > 1 ? (
            "Pick the earlier one as Before and the later one as After."
          ) : (
            <>
              Record another under the served folder, or serve both:{" "}
              <code>stepscope serve BEFORE AFTER</code>
            </>
          )}
        </Empty>
      )}
    </>
  );
}
