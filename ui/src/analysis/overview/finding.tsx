import { snapshot } from "../../api/client";
import { num, numOrNull, text } from "../../api/rows";
import type { Row, Unit } from "../../api/types";
import { formatCell, formatMs, formatPercent, titleOf } from "../../base/format";
import { linkTo } from "../../routing/route";
import { linkToTime } from "../../timeline/links";
import { Icon } from "../../widgets/icons";
import { Facts, Prose } from "../../widgets/layout";

/** The table `measurements` names units as the manual does. */
const UNITS = new Map<string, Unit>([
  ["ms", "ms"],
  ["bytes", "bytes"],
  ["FLOPs", "flops"],
  ["0 to 1", "fraction"],
]);

/** Without a replay, the cost is only what the devices were seen to lose. */
function Cost({ finding }: { finding: Row }) {
  const cost = num(finding, "cost_ms");
  const predicted = numOrNull(finding, "predicted_ms");
  const whole = finding.kind === null ? "the span" : "a step";
  return (
    <div class="finding-cost">
      {(cost > 0 || predicted !== null) && (
        <>
          <span class="note">{predicted === null ? "Measured loss" : "Predicted gain"}</span>
          <strong>{formatMs(cost)}</strong>
          <span class="note">
            {formatPercent(num(finding, "share"))} of {whole}
          </span>
          {predicted !== null && <span class="note">leaves {formatMs(predicted)}</span>}
        </>
      )}
    </div>
  );
}

function Figures({ finding, measurements }: { finding: Row; measurements: readonly Row[] }) {
  const lost = num(finding, "measured_ms");
  if (lost === 0 && measurements.length === 0) return null;
  const figures = measurements.map((row): [string, string] => [
    titleOf(text(row, "name")),
    formatCell(row.value, UNITS.get(text(row, "unit")) ?? "number"),
  ]);
  return (
    <details class="finding-figures">
      <summary>Figures</summary>
      <Facts
        facts={[["Time lost", lost > 0 && formatMs(lost)], ["Cause", finding.cause], ...figures]}
      />
    </details>
  );
}

export function Finding(props: {
  finding: Row;
  measurements: readonly Row[];
  namesKind: boolean;
  /** The kind of step that the What if page draws unless it is given another. */
  leadingKind: string;
}) {
  const { finding } = props;
  const start = numOrNull(finding, "start_ms");
  const kind = text(finding, "kind");
  const fix = { fix: text(finding, "code"), kind: kind === props.leadingKind ? null : kind };
  return (
    <li class={`finding ${text(finding, "severity")}`}>
      <Cost finding={finding} />
      <div>
        <h3>
          {titleOf(text(finding, "code"))}
          <span class="tag toned">{text(finding, "severity")}</span>
          {props.namesKind && kind && <span class="tag">{kind} steps</span>}
          {finding.subject && (
            <code class="clip" title={text(finding, "subject")}>
              {finding.subject}
            </code>
          )}
        </h3>
        <p>{text(finding, "evidence")}</p>
        <p class="muted">
          <Prose>{text(finding, "advice")}</Prose>
        </p>
        <Figures finding={finding} measurements={props.measurements} />
      </div>
      {!snapshot && (
        <div class="finding-links">
          {start !== null && (
            <a
              class="button"
              href={linkToTime(text(finding, "host"), start, numOrNull(finding, "end_ms") ?? start)}
            >
              <Icon name="timeline" />
              Show in timeline
            </a>
          )}
          {numOrNull(finding, "predicted_ms") !== null && (
            <a class="button" href={linkTo("what-if", fix)}>
              <Icon name="whatIf" />
              What if it is fixed
            </a>
          )}
        </div>
      )}
    </li>
  );
}
