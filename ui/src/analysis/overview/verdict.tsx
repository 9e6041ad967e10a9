import { distinct, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { groupBy } from "../../base/collections";
import { plural } from "../../base/format";
import { linkTo } from "../../routing/route";
import { Icon } from "../../widgets/icons";
import { Finding } from "./finding";

function headline(verdict: string, findings: readonly Row[]): string {
  const high = findings.filter((finding) => finding.severity === "high").length;
  if (verdict === "failing") return "Failing: the job hangs, or its memory ends it or will";
  if (verdict === "slow") return `Slow: ${plural(high, "cause")} worth fixing first`;
  if (verdict === "healthy")
    return "Healthy: nothing that was checked would gain a tenth of the step";
  return "No verdict: the capture does not show enough to judge";
}

export function Verdict({ report }: { report: Answer }) {
  const [summary] = rowsOf(report, "summary");
  const [verdict, leadingKind] = [text(summary, "verdict"), text(summary, "step_kind")];
  const [findings, checks] = [rowsOf(report, "findings"), rowsOf(report, "checks")];
  const namesKind = distinct(findings, "kind").some((kind) => kind && kind !== leadingKind);
  const unsure = checks.filter((check) => check.outcome === "unsure");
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
        <Icon
          name={
            ["slow", "failing"].includes(verdict)
              ? "warning"
              : verdict === "healthy"
                ? "check"
                : "info"
          }
        />
        <h2>{headline(verdict, findings)}</h2>
        <a href={linkTo("diagnose")}>What was checked</a>
      </header>
      {findings.length > 0 && (
        <ol>
          {findings.map((finding, i) => (
            <Finding
              {...{ finding, namesKind, leadingKind }}
              measurements={rowsOf(report, "measurements").filter((row) => row.finding === i)}
            />
          ))}
        </ol>
      )}
      {unsure.map((check) => (
        <p class="unsure">
          <b class="doubt">Not sure: {text(check, "code")}</b> ({text(check, "reason")}).
        </p>
      ))}
      {reasons.length > 0 && <footer class="note">Not checked: {reasons.join("; ")}.</footer>}
    </section>
  );
}
