import { toggleItem } from "../base/collections";
import { formatMs, formatPs, plural, signed } from "../base/format";
import { listOf, setParams, useParams } from "../routing/route";
import { IconButton } from "../widgets/controls";
import { Icon } from "../widgets/icons";
import { type Band, setOpen } from "./bands";
import { PATH_HEIGHT, RULER_HEIGHT, Scene } from "./scene";
import type { Timeline } from "./types";
import { lengthOf } from "./view";

function hintOf(timeline: Timeline, band: Band): string {
  const row = timeline.rows[band.row ?? -1];
  const correction = band.level === "host" ? timeline.hosts[band.host]?.clock_correction_ms : null;
  if (correction != null)
    return `${band.title}, moved by ${signed(-correction, formatMs)} onto the shared clock`;
  if (band.level !== "row" || !row || row.kind === "counter") return band.title;
  return `${band.title}: ${row.recorded ? plural(row.events, "event") : `${plural(row.events, "span")} worked out from the events`}`;
}

function Label({ band, timeline, origin }: { band: Band; timeline: Timeline; origin: number }) {
  const params = useParams();
  const row = timeline.rows[band.row ?? -1];
  const pin = () => setParams({ pin: toggleItem(listOf(params.pin), band.key).join(",") });
  const isPinned = listOf(params.pin).includes(band.key);
  // The title stays in sight while a tall row scrolls by.
  const inset = Math.max(0, Math.min(origin - band.top, band.height - 25));
  const derived = band.level === "row" && !row?.recorded && row?.kind !== "counter";
  return (
    <div
      class={`band ${band.level}`}
      style={{ top: band.top - origin, height: band.height, paddingTop: inset }}
      title={hintOf(timeline, band)}
    >
      {band.open === undefined ? (
        <span class={derived ? "band-title derived" : "band-title"}>
          <i class="icon" />
          <span class="clip">{band.title}</span>
        </span>
      ) : (
        <button
          class={derived ? "band-title derived" : "band-title"}
          aria-expanded={band.open}
          onClick={() => setParams(setOpen(params, [band.key], !band.open))}
        >
          <Icon name={band.open ? "down" : "right"} />
          <span class="clip">{band.title}</span>
          {!band.open && (
            <small>
              {band.level === "row"
                ? plural(row?.lanes ?? 0, "lane")
                : plural(band.members.length, "row")}
            </small>
          )}
        </button>
      )}
      {band.level === "row" && (
        <IconButton
          icon="pin"
          label={`${isPinned ? "Unpin" : "Pin"} ${band.title}`}
          aria-pressed={isPinned}
          onClick={pin}
        />
      )}
    </div>
  );
}

export function RowLabels({ scene }: { scene: Scene }) {
  const labels = (pinned: boolean, origin: number) =>
    scene.bands
      .filter((band) => band.pinned === pinned)
      .map((band) => (
        <Label key={band.key} band={band} timeline={scene.timeline} origin={origin} />
      ));
  // A host's heading scrolls away, so the ruler names the host of the topmost rows.
  const { hosts } = scene.timeline;
  const topmost = hosts.length > 1 && hosts[scene.bands.find((band) => !band.pinned)?.host ?? -1];
  return (
    <div class="row-labels">
      <div class="band ruler" style={{ top: 0, height: RULER_HEIGHT }}>
        {topmost && (
          <output class="clip" aria-label="Host in view" title={topmost.host}>
            {topmost.host}
          </output>
        )}
        <output aria-label="Time in view">{formatPs(lengthOf(scene.view))}</output>&nbsp;in view
      </div>
      {scene.marks.path && (
        <div class="band path" style={{ top: RULER_HEIGHT, height: PATH_HEIGHT }}>
          Critical path
        </div>
      )}
      {labels(true, 0)}
      <div class="scrolling-labels" style={{ top: scene.scrollingTop }}>
        {labels(false, scene.scrollingTop)}
      </div>
    </div>
  );
}
