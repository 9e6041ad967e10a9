import { useEffect, useMemo, useRef } from "preact/hooks";
import { routeOf } from "../api/client";
import { useQuery } from "../api/query";
import { titleOf } from "../base/format";
import { useKeys, useLatest, useSize } from "../base/hooks";
import { go, linkHere, setParams, useParams } from "../routing/route";
import { partColor, PARTS } from "../theme/colors";
import { Legend } from "../widgets/layout";
import { Empty, Loading, Pending } from "../widgets/states";
import { ancestorKeys, type BandLayout, laneTop, layOutBands, setOpen } from "./bands";
import { formatIdRanges } from "./id-ranges";
import { keysOf } from "./keys";
import { Minimap } from "./minimap";
import { Panels } from "./panels";
import type { Range } from "./scene";
import { Toolbar } from "./toolbar";
import { Tracks } from "./tracks";
import {
  type EventDetails,
  type EventRef,
  type Flow,
  type Span,
  spanOf,
  type Timeline,
} from "./types";
import { useCriticalPath } from "./use-critical-path";
import { useSearch } from "./use-search";
import { useView } from "./use-view";
import { around, centredOn, lengthOf, parseSpan, spanText, wholeOf } from "./view";

function TimelineView({ timeline }: { timeline: Timeline }) {
  const params = useParams();
  const { path } = params;
  const { view, scrollTop, whole, changeView, scrollTo } = useView(timeline);
  const scroller = useRef<HTMLDivElement>(null);
  const keys = keysOf(timeline);
  const frame = useSize();
  const pinRoom = frame.height / 2 || Infinity;
  const layout = useMemo(
    () => layOutBands(timeline, params, pinRoom),
    [timeline, params.open, params.closed, params.pin, pinRoom],
  );
  const show = (span: Span, share = 0.85) => changeView(() => around(span, share, whole));

  /** Scrolls to a lane if it is off screen. */
  const scrollToLane = (bands: BandLayout, id: number, lane: number) => {
    const band = bands.scrolling.find(({ key }) => key === keys.row(id));
    const room = frame.height - bands.pinnedHeight - 80;
    const y = band ? laneTop(band, lane) : scrollTop;
    if (y < scrollTop || y > scrollTop + room) scrollTo(Math.max(0, y - room * 0.7));
  };
  /** Expands the bands that hide a lane, too. */
  const showLane = (id: number, lane: number) => {
    const opening = setOpen(params, ancestorKeys(timeline, id, lane), true);
    setParams(opening);
    scrollToLane(layOutBands(timeline, { ...params, ...opening }, pinRoom), id, lane);
  };

  const [row, event] = keys.toIds(params.event ?? "").split(":");
  const details = useQuery<EventDetails>(
    params.event ? routeOf("timeline/event", { path, row, event }) : null,
  );
  const settled = parseSpan(params.view) ?? whole;
  const arrows = useQuery<{ flows: Flow[]; too_many: boolean }>(
    params.arrows
      ? routeOf("timeline/flows", { path, start_ps: settled.start, end_ps: settled.end })
      : null,
  );
  const critical = useCriticalPath(timeline, (span, busiestRow) => {
    show(span);
    if (busiestRow >= 0) showLane(busiestRow, 0);
  });
  const span = parseSpan(params.range);
  const range = span && { ...span, rows: keys.toIds(params.rows ?? "") };
  const selectRange = (next: Range) =>
    setParams({ range: spanText(next), rows: keys.fromIds(next.rows), panel: "range" });

  // A link's own scroll position is kept, until the user selects something.
  const pickedHere = useRef(false);
  const select = (event: string) => {
    pickedHere.current = true;
    setParams({ event, panel: "event" });
  };

  /** Selects an event, and moves only as far as it takes to see it. */
  const revealNow = useLatest((place: EventRef) => {
    showLane(place.row, place.lane);
    select(`${keys.row(place.row)}:${place.event}`);
    const target = spanOf(place);
    changeView((old) => {
      const share = lengthOf(target) / lengthOf(old);
      if (share > 1 || (share < 0.004 && lengthOf(target) > 0))
        return around(target, share > 1 ? 0.7 : 0.08, whole);
      const isVisible = target.start >= old.start && target.end <= old.end;
      return isVisible ? old : centredOn(target, lengthOf(old));
    });
  });
  const reveal = (place: EventRef) => revealNow.current(place);
  const search = useSearch(timeline, view, reveal);
  /** Following a link leaves an entry in the history, so that Back returns to the event. */
  const follow = (place: EventRef) => {
    go(linkHere({}));
    reveal(place);
  };

  const selected = details.data?.place;
  // The details panel takes its room from the rows, and may take that of the event itself.
  useEffect(() => {
    if (selected && pickedHere.current) scrollToLane(layout, selected.row, selected.lane);
  }, [selected, frame.height]);
  const focus = () => {
    const target = (params.panel === "range" && range) || (selected && spanOf(selected)) || range;
    if (target) show(target);
  };
  useKeys(({ key, shiftKey, target }) => {
    if (key === "f") focus();
    else if (key === "0") changeView(() => whole);
    else if (key === "m" && selected?.duration_ps) selectRange({ ...spanOf(selected), rows: "" });
    else if (key === "Escape") setParams({ event: null, range: null, rows: null });
    else if (
      key === "Enter" &&
      !(target instanceof Element && target.closest("a, button, summary"))
    )
      search.step(shiftKey);
    else return false;
    return true;
  });

  return (
    <div class="timeline">
      <Toolbar
        {...{ timeline, show, search, whole, changeView }}
        tooManyFlows={!!arrows.data?.too_many}
      />
      <Minimap
        {...{ timeline, whole, view }}
        density={search.found?.density}
        setView={(next) => changeView(() => next)}
      />
      <Tracks
        {...{ timeline, layout, view, scrollTop, frame, scroller, changeView }}
        marks={{
          selected,
          range,
          path: critical.path,
          flows: [...(details.data?.flows ?? []), ...(arrows.data?.flows ?? [])],
        }}
        pattern={search.found?.total ? search.pattern : {}}
        selecting={params.drag === "select"}
        onScroll={scrollTo}
        onPick={(picked) =>
          picked ? select(picked) : setParams({ event: null, range: null, rows: null })
        }
        onRange={selectRange}
        onFocus={focus}
      />
      <Panels {...{ timeline, details, range }} reveal={follow} critical={critical.query} />
      <footer class="note timeline-footer">
        <Legend items={PARTS.slice(0, -1).map((part) => [titleOf(part), partColor(part)])} />
        <span>
          <kbd>W</kbd>
          <kbd>S</kbd> or <kbd>Ctrl</kbd> + wheel to zoom · <kbd>A</kbd>
          <kbd>D</kbd> or drag to pan · <kbd>Shift</kbd> + drag to select
        </span>
      </footer>
    </div>
  );
}

/** Converts a link from `linkToTime` to the shared clock, and selects and zooms to its range. */
function OpenLinkedRange({ timeline }: { timeline: Timeline }) {
  const params = useParams();
  useEffect(() => {
    const host = Math.max(
      0,
      timeline.hosts.findIndex((candidate) => candidate.host === params.host),
    );
    const at = (ms?: string) => (timeline.hosts[host]?.start_ps ?? 0) + (Number(ms) || 0) * 1e9;
    const span = { start: at(params.from_ms), end: at(params.to_ms) };
    const thread = timeline.rows.findIndex((row) => row.host === host && row.kind === "thread");
    const heading = keysOf(timeline).host(host);
    const keys =
      timeline.hosts.length > 1
        ? [heading, ...(thread < 0 ? [] : ancestorKeys(timeline, thread, 0))]
        : [];
    const opening = setOpen(params, [...new Set(keys)], true);
    const top = layOutBands(timeline, { open: heading }).scrolling.find(
      ({ key }) => key === heading,
    )?.top;
    const own = [...timeline.rows.keys()].filter((id) => timeline.rows[id]?.host === host);
    setParams({
      ...opening,
      host: null,
      from_ms: null,
      to_ms: null,
      y: top || null,
      view: spanText(around(span, 0.8, wholeOf(timeline.end_ps))),
      range: span.end - span.start >= 1 ? spanText(span) : null,
      rows: timeline.hosts.length > 1 ? keysOf(timeline).fromIds(formatIdRanges(own)) : null,
    });
  }, []);
  return <Loading />;
}

export function TimelinePage() {
  const { path, from_ms } = useParams();
  const { data, ...query } = useQuery<Timeline>(routeOf("timeline", { path }));
  if (!data) return <Pending {...query} />;
  if (data.rows.length === 0) {
    return (
      <Empty title="No events" icon="timeline">
        Nothing ran while the profiler was on. Capture a few steps, and wait for their results
        before it stops.
      </Empty>
    );
  }
  return from_ms ? <OpenLinkedRange timeline={data} /> : <TimelineView timeline={data} />;
}
