import { snapshot } from "../../api/client";
import { num, numOrNull, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { groupBy } from "../../base/collections";
import { formatCell, formatPercent, plural, titleOf } from "../../base/format";
import { linkTo } from "../../routing/route";
import { linkToTime } from "../../timeline/links";
import { Icon } from "../../widgets/icons";
import { Prose } from "../../widgets/layout";

function Finding({ finding }: { finding: Row }) {
  const start = numOrNull(finding, "start_ms");
  const share = numOrNull(finding, "share");
  return (
    <li class={`finding ${text(finding, "severity")}`}>
      <div class="finding-cost">
        {num(finding, "cost_ms") > 0 && (
          <>
            <strong>{formatCell(finding.cost_ms, "ms")}</strong>
            <span class="note">
              {share === null ? "a step" : `${formatPercent(share)} of a step`}
            </span>
          </>
        )}
      </div>
      <div>
        <h3>
          {titleOf(text(finding, "code"))}
          <span class="tag toned">{text(finding, "severity")}</span>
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
      </div>
      {!snapshot && start !== null && (
        <a
          class="button"
          href={linkToTime(text(finding, "host"), start, numOrNull(finding, "end_ms") ?? start)}
        >
          <Icon name="timeline" />
          Show in timeline
        </a>
      )}
    </li>
  );
}

function headline(verdict: string, findings: readonly Row[]): string {
  const high = findings.filter((finding) => finding.severity === "high").length;
  if (verdict === "slow") return `Slow: ${plural(high, "cause")} worth fixing first`;
  if (verdict === "healthy") return "Healthy: no cause found that costs a tenth of the step";
  return "No verdict: the capture does not show enough to judge";
}

export function Verdict({ report }: { report: Answer }) {
  const verdict = text(rowsOf(report, "summary")[0], "verdict");
  const [findings, checks] = [rowsOf(report, "findings"), rowsOf(report, "checks")];
  const unchecked = groupBy(
    checks.filter((check) => check.outcome === "unchecked"),
    (check) => text(check, "reason"),
  );
  const reasons = [...unchecked].map(
    ([reason, rules]) => `${rules.map((rule) => text(rule, "code")).join(", ")} (${reason})`,
  );
  return (
    <section class={`card verdict ${verdict}`} aria-label="Verdict">
      <header>
        <Icon name={verdict === "slow" ? "warning" : verdict === "healthy" ? "check" : "info"} />
        <h2>{headline(verdict, findings)}</h2>
        <a href={linkTo("diagnose")}>What was checked</a>
      </header>
      {findings.length > 0 && (
        <ol>
          {findings.map((finding) => (
            <Finding finding={finding} />
          ))}
        </ol>
      )}
      {reasons.length > 0 && <footer class="note">Not checked: {reasons.join("; ")}.</footer>}
    </section>
  );
}
