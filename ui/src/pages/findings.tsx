import { Icon } from "../components/icons";
import { Prose } from "../components/prose";
import { snapshot } from "../lib/api";
import { formatCell, formatPercent, plural, titleOf } from "../lib/format";
import { linkTo } from "../lib/route";
import { amount, groupBy, known, text } from "../lib/rows";
import type { Row } from "../lib/types";
import { linkToTime } from "../timeline/links";

function Finding({ finding }: { finding: Row }) {
  const start = known(finding, "start_ms");
  const share = known(finding, "share");
  return (
    <li class={`finding ${text(finding, "severity")}`}>
      <div class="finding-cost">
        {amount(finding, "cost_ms") > 0 && (
          <>
            <strong>{formatCell(finding.cost_ms, "ms")}</strong>
            <span>{share === null ? "a step" : `${formatPercent(share)} of a step`}</span>
          </>
        )}
      </div>
      <div>
        <h3>
          {titleOf(text(finding, "code"))}
          <span class="tag severity">{text(finding, "severity")}</span>
          {finding.subject && (
            <code class="clip" title={text(finding, "subject")}>
              {finding.subject}
            </code>
          )}
        </h3>
        <p>{text(finding, "evidence")}</p>
        <p class="advice">
          <Prose>{text(finding, "advice")}</Prose>
        </p>
      </div>
      {!snapshot && start !== null && (
        <a
          class="button"
          href={linkToTime(text(finding, "host"), start, known(finding, "end_ms") ?? start)}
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

export function Verdict({
  verdict,
  findings,
  checks,
}: {
  verdict: string;
  findings: readonly Row[];
  checks: readonly Row[];
}) {
  const unchecked = groupBy(
    checks.filter((check) => check.outcome === "unchecked"),
    (check) => text(check, "reason"),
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
      {unchecked.size > 0 && (
        <footer>
          Not checked:{" "}
          {[...unchecked]
            .map(
              ([reason, rules]) =>
                `${rules.map((rule) => text(rule, "code")).join(", ")} (${reason})`,
            )
            .join("; ")}
          .
        </footer>
      )}
    </section>
  );
}
