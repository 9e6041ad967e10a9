import { STEP_OPTIONS } from "../analysis/options";
import { useCoverage } from "../analysis/selection";
import { useAnalysis } from "../api/query";
import { distinct, rowsOf, sumOf } from "../api/rows";
import type { Row } from "../api/types";
import { formatMs, formatPercent, plural, shortSource } from "../base/format";
import { isChosenOp, NO_OP } from "../routing/chosen-op";
import { linkTo, pick, setParams, useRoute } from "../routing/route";
import { IconButton } from "../widgets/controls";

function Summary({ rows }: { rows: readonly Row[] }) {
  const covers = useCoverage();
  const side = useRoute().params.side === "host" ? "host" : "device";
  const shared = (column: string) => {
    const values = distinct(rows, column);
    return values.length === 1 ? (values[0] ?? "") : "";
  };
  if (rows.length === 0)
    return (
      <span>
        It has no {side} time in the {covers}.
      </span>
    );
  return (
    <>
      <span>
        {formatMs(sumOf(rows, "self_ms"))} in {plural(sumOf(rows, "count"), "execution")} (
        {formatPercent(sumOf(rows, "share"))} of {side} time, {covers})
      </span>
      {rows.length > 1 && <span>{rows.length} ops together</span>}
      {shared("scope") && <span title={shared("scope")}>{shared("scope")}</span>}
      {shared("source") && <code title={shared("source")}>{shortSource(shared("source"))}</code>}
    </>
  );
}

/** The bar that summarizes the chosen op and links to it on the other pages. */
export function OpBar({ listed }: { listed: readonly string[] }) {
  const { page, params } = useRoute();
  const steps = pick(params, STEP_OPTIONS);
  const ops = useAnalysis("ops", { side: params.side, ...steps });
  const rows = ops.loading
    ? undefined
    : ops.data && rowsOf(ops.data, "ops").filter((row) => isChosenOp(row, params));
  const has = (column: string) => rows?.some((row) => !!row[column]);
  const places = [
    ["timeline", "Timeline", true, {}],
    ["ops", "Ops", true, steps],
    ["kernels", "Kernels", has("kernels"), steps],
    ["roofline", "Roofline", true, steps],
    ["memory", "Memory", true, {}],
    ["hlo", "HLO graph", !!params.program, {}],
    ["source", "Source", has("source"), steps],
  ] as const;
  return (
    <section class="op-bar" aria-label="Chosen op">
      <strong class="clip" title={params.op}>
        {params.op}
      </strong>
      <div class="op-summary">{rows && <Summary rows={rows} />}</div>
      <nav aria-label="This op elsewhere">
        {places.map(
          ([target, label, offered, kept]) =>
            offered &&
            listed.includes(target) && (
              <a href={linkTo(target, kept)} aria-current={target === page ? "page" : undefined}>
                {label}
              </a>
            ),
        )}
      </nav>
      <IconButton icon="close" label="Clear the chosen op" onClick={() => setParams(NO_OP)} />
    </section>
  );
}
