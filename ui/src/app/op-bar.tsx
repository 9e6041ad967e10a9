import { snapshot } from "../api/client";
import { useAnalysis } from "../api/query";
import { distinct, num, rowsOf, sumOf } from "../api/rows";
import type { Row } from "../api/types";
import { formatMs, formatPercent, plural, shortSource } from "../base/format";
import { isChosenOp, NO_OP } from "../routing/chosen-op";
import { linkTo, setParams, useRoute } from "../routing/route";
import { IconButton } from "../widgets/controls";

function Summary({ rows }: { rows: readonly Row[] }) {
  const shared = (column: string) => {
    const values = distinct(rows, column);
    return values.length === 1 ? (values[0] ?? "") : "";
  };
  if (rows.length === 0) return <span>No device time was recorded for it.</span>;
  return (
    <>
      <span>
        {formatMs(sumOf(rows, "self_ms"))} in {plural(sumOf(rows, "count"), "execution")} (
        {formatPercent(sumOf(rows, "share"))})
      </span>
      {rows.length > 1 && <span>{rows.length} ops of this name</span>}
      {shared("scope") && <span title={shared("scope")}>{shared("scope")}</span>}
      {shared("source") && <code title={shared("source")}>{shortSource(shared("source"))}</code>}
    </>
  );
}

/** The bar that summarizes the chosen op and links to it on the other pages. */
export function OpBar() {
  const { page, params } = useRoute();
  const ops = useAnalysis("ops");
  const rows = ops.data && rowsOf(ops.data, "ops").filter((row) => isChosenOp(row, params));
  const places = [
    ["timeline", "Timeline", !snapshot],
    ["ops", "Ops", true],
    ["kernels", "Kernels", rows?.some((row) => num(row, "kernels") > 0)],
    ["roofline", "Roofline", true],
    ["memory", "Memory", true],
    ["hlo", "HLO graph", !snapshot && !!params.program],
  ] as const;
  return (
    <section class="op-bar" aria-label="Chosen op">
      <strong class="clip" title={params.op}>
        {params.op}
      </strong>
      <div class="op-summary">{rows && <Summary rows={rows} />}</div>
      <nav aria-label="This op elsewhere">
        {places.map(
          ([target, label, offered]) =>
            offered && (
              <a href={linkTo(target)} aria-current={target === page ? "page" : undefined}>
                {label}
              </a>
            ),
        )}
      </nav>
      <IconButton icon="close" label="Clear the chosen op" onClick={() => setParams(NO_OP)} />
    </section>
  );
}
