import { text } from "../api/rows";
import { formatInstant, formatPs, plural } from "../base/format";
import { chooseOp } from "../routing/chosen-op";
import { linkTo, setParams } from "../routing/route";
import { Button } from "../widgets/controls";
import { Facts } from "../widgets/layout";
import { titleOfRow } from "./bands";
import type { EventDetails, EventRef, Timeline } from "./types";

const LISTED_FLOWS = 12;

function argumentText(json: string): string {
  try {
    return json.startsWith('"') ? (JSON.parse(json) as string) : json;
  } catch {
    return json;
  }
}

export function EventPanel(props: {
  details: EventDetails;
  timeline: Timeline;
  reveal: (place: EventRef) => void;
}) {
  const { details, timeline } = props;
  const { place, op, step, parent, flows } = details;
  const row = timeline.rows[place.row];
  const link = (target: EventRef, note?: string) => (
    <div class="flow-link">
      <button class="link clip" title={target.name ?? ""} onClick={() => props.reveal(target)}>
        {target.name ?? "(unnamed)"}
      </button>
      <span class="muted">{note}</span>
    </div>
  );
  const cause = flows.find(({ to }) => to.row === place.row && to.event === place.event);
  const effects = flows.filter((flow) => flow !== cause).slice(0, LISTED_FLOWS);
  const unlisted = details.flow_count - effects.length - (cause ? 1 : 0);
  const showPath = () =>
    setParams({ critical: `${step?.step}:${step?.kind ?? ""}`, panel: "path" });
  const pages = [
    ["ops", "Ops"],
    ["roofline", "Roofline"],
    ...(row?.kind === "stream" ? [["kernels", "Kernels"]] : []),
    ...(op?.program ? [["hlo", "HLO graph"]] : []),
  ];
  return (
    <div class="event-panel">
      <section>
        <h3>{place.name ?? "(unnamed)"}</h3>
        <Facts
          facts={[
            [
              "Duration",
              <span title={`${place.duration_ps} ps`}>{formatPs(place.duration_ps)}</span>,
            ],
            [
              "Start",
              <span title={`In SQL, shared_start_ps = ${place.start_ps}`}>
                {formatInstant(place.start_ps)}
              </span>,
            ],
            [
              "Row",
              [timeline.hosts[row?.host ?? 0]?.host, row?.group, row && titleOfRow(row)]
                .filter(Boolean)
                .join(" · "),
            ],
            ["Activity", details.activity],
            ["Path", details.path],
            ["Recorded as", !op?.expression && details.recorded_name],
            ["Phase", step?.phase],
            ["Gap after", step?.gap_ps != null && formatPs(step.gap_ps)],
            ["Inside", parent && link(parent)],
            [
              "Launched by",
              cause &&
                link(cause.from, `began ${formatPs(place.start_ps - cause.from.start_ps)} earlier`),
            ],
            [
              "Led to",
              effects.length > 0 && [
                ...effects.map(({ to }) => link(to, formatPs(to.duration_ps))),
                unlisted > 0 && `and ${plural(unlisted, "other")}`,
              ],
            ],
          ]}
        />
        {step && <Button label="Critical path of this step" onClick={showPath} />}
      </section>
      {op && (
        <section>
          <h3>Op</h3>
          <Facts
            facts={[
              ["Name", op.op],
              ["Program", op.program],
              ["Category", op.category],
              ["Scope", op.scope],
              ["Source", op.source && <code>{op.source}</code>],
              [
                "Open in",
                <span class="row-links">
                  {pages.map(([page = "", label]) => (
                    <a href={linkTo(page, chooseOp(op))}>{label}</a>
                  ))}
                </span>,
              ],
              ["HLO", op.expression && <code>{text(op, "expression")}</code>],
            ]}
          />
        </section>
      )}
      {details.arguments.length > 0 && (
        <section>
          <h3>Arguments</h3>
          <Facts
            facts={details.arguments.map(({ name, json }) => [name ?? "", argumentText(json)])}
          />
        </section>
      )}
    </div>
  );
}
