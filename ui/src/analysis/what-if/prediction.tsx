import { num, numOrNull, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { formatCell, formatMs, formatPercent, plural } from "../../base/format";
import { Card, type Figure, Prose, Stats } from "../../widgets/layout";

function gainOf(row: Row): Figure {
  const gain = num(row, "gain_ms");
  const share = formatPercent(Math.abs(gain) / (num(row, "replayed_ms") || 1));
  return gain < 0
    ? ["Loss", formatMs(-gain), `${share} longer than the replay`]
    : ["Gain", formatMs(gain), `${share} shorter than the replay`];
}

/** Takes a row of the table `prediction`. */
export function Prediction(props: { answer: Answer; row: Row; changed: boolean }) {
  const { answer, row } = props;
  const ms = (column: string) => formatCell(row[column], "ms");
  const predicts = numOrNull(row, "predicted_ms") !== null;
  const replayed = numOrNull(row, "replayed_ms") !== null;
  const shows = predicts && props.changed;
  const reason = replayed ? "replay-inexact" : "too-large-to-replay";
  const steps = num(row, "steps");
  const kind = text(row, "kind");
  const title = rowsOf(answer, "prediction").length > 1 ? `Prediction for ${kind}` : "Prediction";
  return (
    <Card
      title={title}
      note={
        kind
          ? `The mean ${kind} step and its gap${steps > 0 ? `, over ${plural(steps, "step")}` : ""}.`
          : "The capture has no steps, so these are times of all its device work."
      }
    >
      <Stats
        figures={[
          ["Measured", ms("measured_ms"), "as it was captured"],
          replayed && [
            "Replayed",
            ms("replayed_ms"),
            `with nothing changed, ${formatPercent(num(row, "replay_error"))} off`,
          ],
          shows && ["Predicted", ms("predicted_ms"), "with the changes"],
          shows && gainOf(row),
        ]}
      />
      {!predicts && (
        <p class="footnote">
          <b class="doubt">No prediction.</b>{" "}
          <Prose>{answer.caveats.find(({ code }) => code === reason)?.message ?? ""}</Prose>
        </p>
      )}
    </Card>
  );
}
