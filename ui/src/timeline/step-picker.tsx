import { useMemo, useState } from "preact/hooks";
import { useAnalysis } from "../api/query";
import { num, rowsOf, text } from "../api/rows";
import { formatMs } from "../base/format";
import { useDelayed } from "../base/hooks";
import type { Span, Timeline } from "./types";

const MAX_LISTED = 1000;
const AFTER_FIRST_DRAW_MS = 500;

/** Zooms to one of the first host's steps. */
export function StepPicker({ timeline, show }: { timeline: Timeline; show: (span: Span) => void }) {
  const [wanted, setWanted] = useState(false);
  useDelayed(() => setWanted(true), AFTER_FIRST_DRAW_MS, []);
  const first = timeline.rows.find(({ kind, recorded }) => kind === "steps" && !recorded);
  const host = timeline.hosts[first?.host ?? -1];
  const { data } = useAnalysis(host && wanted ? "steps" : null, { top: MAX_LISTED });
  const steps = useMemo(
    () => rowsOf(data, "steps").filter((step) => step.host === host?.host),
    [data],
  );
  const options = useMemo(
    () =>
      steps.map((step, i) => (
        <option value={i}>
          {text(step, "kind")} {step.step}: {formatMs(num(step, "duration_ms"))}
          {step.phase !== "steady" && ` (${text(step, "phase")})`}
        </option>
      )),
    [steps],
  );
  if (!host) return null;
  const choose = (select: HTMLSelectElement) => {
    const step = steps[Number(select.value)];
    const start = host.start_ps + num(step, "start_ms") * 1e9;
    if (select.value) show({ start, end: start + num(step, "duration_ms") * 1e9 });
    select.value = "";
    select.blur();
  };
  return (
    <select
      class="step-picker"
      aria-label="Go to step"
      onChange={(event) => choose(event.currentTarget)}
    >
      <option value="">Go to step</option>
      {options}
      {steps.length === MAX_LISTED && <option disabled>Search for later steps by name</option>}
    </select>
  );
}
