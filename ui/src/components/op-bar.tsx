import { snapshot } from "../lib/api";
import { formatMs, formatPercent, plural, shortSource } from "../lib/format";
import { isChosenOp, NO_OP } from "../lib/op";
import { useAnalysis } from "../lib/query";
import { linkTo, setParams, useRoute } from "../lib/route";
import { amount, distinct, rowsOf, sum } from "../lib/rows";
import type { Row } from "../lib/types";
import { IconButton } from "./controls";

function Summary({ rows }: { rows: readonly Row[] }) {
  const total = (column: string) => sum(rows.map((row) => amount(row, column)));
  const shared = (column: string) => {
    const values = distinct(rows, column);
    return values.length === 1 ? (values[0] ?? "") : "";
  };
  if (rows.length === 0) return <span>No device time was recorded for it.</span>;
  return (
    <>
      <span>
        {formatMs(total("self_ms"))} in {plural(total("count"), "execution")} (
        {formatPercent(total("share"))})
      </span>
      {rows.length > 1 && <span>{rows.length} ops of this name</span>}
      {shared("scope") && <span title={shared("scope")}>{shared("scope")}</span>}
      {shared("source") && <code title={shared("source")}>{shortSource(shared("source"))}</code>}
    </>
  );
}

/** The chosen op, with the way to it on every other page. */
export function OpBar() {
  const { page, params } = useRoute();
  const ops = useAnalysis("ops");
  const rows = ops.data && rowsOf(ops.data, "ops").filter((row) => isChosenOp(row, params));
  const places = [
    ["timeline", "Timeline", !snapshot],
    ["ops", "Ops", true],
    ["kernels", "Kernels", rows?.some((row) => amount(row, "kernels") > 0)],
    ["roofline", "Roofline", true],
    ["memory", "Memory", true],
    ["hlo", "HLO graph", !snapshot && !!params.program],
  ] as const;
  return (
    <section class="op-bar" aria-label="Chosen op">
      <strong title={params.op}>{params.op}</strong>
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
