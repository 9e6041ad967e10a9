import { num, numOrNull, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { sum } from "../../base/collections";
import { formatMs, formatPercent, titleOf } from "../../base/format";
import { type Bar, BarList } from "../../charts/bar-list";
import { partColor } from "../../theme/colors";
import { Card } from "../../widgets/layout";
import { Empty } from "../../widgets/states";

const SMALLEST_SHARE = 0.0005;

const nameOfIdle = (cause: string) => (cause === "unexplained" ? "Unexplained" : `Idle: ${cause}`);

export function Breakdown({ report, summary }: { report: Answer; summary: Row }) {
  const perStep = numOrNull(summary, "step_ms") !== null;
  const parts = rowsOf(report, "breakdown");
  const timeOf = (row: Row) =>
    perStep ? num(row, "step_ms") + num(row, "gap_ms") : num(row, "capture_ms");
  const whole = sum(parts.map(timeOf));
  const hidden = num(summary, "hidden_communication_ms");
  const shows = ({ value }: Bar) => value >= SMALLEST_SHARE * whole;

  // Compute is followed by its kinds of work, and other time is replaced by its causes.
  const barsOf = (row: Row): Bar[] => {
    const part = text(row, "part");
    const bar = (label: string, value: number, nested = false): Bar => ({
      label,
      value,
      nested,
      shown: formatMs(value),
      note: formatPercent(value / whole),
      color: partColor(part),
    });
    const details = rowsOf(report, "details").filter((detail) => detail.part === part);
    const undivided = timeOf(row) - sum(details.map(timeOf));
    if (part === "other") {
      const causes = details.map((cause) => bar(nameOfIdle(text(cause, "detail")), timeOf(cause)));
      return [...causes, bar("Other", undivided)];
    }
    const kinds = details
      .map((kind) => bar(titleOf(text(kind, "detail")), timeOf(kind), true))
      .filter(shows);
    const own = bar(titleOf(part), timeOf(row));
    return kinds.every(({ label }) => label === "Other")
      ? [own]
      : [own, ...kinds, bar("Between steps", undivided, true)];
  };
  return (
    <Card
      title="Breakdown"
      covers={perStep ? "steady steps" : "whole capture"}
      note={`${perStep ? "The mean step and its gap" : "The mean device's span"}: ${formatMs(whole)}`}
    >
      {whole > 0 ? (
        <BarList whole={whole} bars={parts.flatMap(barsOf).filter(shows)} />
      ) : (
        <Empty title="No device work">
          Check that the capture covers some steps and waits for their results.
        </Empty>
      )}
      {hidden > 0 && (
        <p class="note footnote">
          Another {formatMs(hidden)} of communication is hidden under compute.
        </p>
      )}
    </Card>
  );
}
