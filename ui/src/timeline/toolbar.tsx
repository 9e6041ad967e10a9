import { IconButton, Popover, SearchBox, Segmented, Toggle } from "../components/controls";
import { CaveatList } from "../components/layout";
import { plural } from "../lib/format";
import { setParams, useParams } from "../lib/route";
import { StepPicker } from "./step-picker";
import type { Span, Timeline } from "./types";
import type { useSearch } from "./use-search";
import { zoomed } from "./view";

export function Toolbar(props: {
  search: ReturnType<typeof useSearch>;
  timeline: Timeline;
  show: (span: Span) => void;
  whole: Span;
  tooManyFlows: boolean;
  changeView: (change: (view: Span) => Span) => void;
}) {
  const { search, changeView } = props;
  const { caveats } = props.timeline;
  const params = useParams();
  const { found } = search;
  const total = found?.total.toLocaleString("en-US");
  const count = !found
    ? ""
    : found.total === 0
      ? "No match"
      : found.place
        ? `${found.rank.toLocaleString("en-US")} of ${total}`
        : `${total} found`;
  return (
    <div class="toolbar timeline-toolbar">
      <SearchBox
        label="Search events"
        value={params.find ?? ""}
        onInput={(find) => setParams({ find })}
        onEnter={search.step}
      />
      <div class="button-group">
        <IconButton
          icon="up"
          label="Previous match"
          disabled={!found?.total}
          onClick={() => search.step(true)}
        />
        <IconButton
          icon="down"
          label="Next match"
          disabled={!found?.total}
          onClick={() => search.step(false)}
        />
      </div>
      <output class="muted grow" aria-label="Matches">
        {search.error?.message ?? count}
      </output>
      {props.tooManyFlows && <span class="muted">Zoom in to see the arrows</span>}
      {caveats.length > 0 && (
        <Popover icon="info" label={plural(caveats.length, "caveat")}>
          <CaveatList caveats={caveats} />
        </Popover>
      )}
      <StepPicker timeline={props.timeline} show={props.show} />
      <Toggle
        label="Arrows"
        hint="Draw every launch and flow in view"
        on={!!params.arrows}
        onChange={(on) => setParams({ arrows: on ? 1 : null })}
      />
      <Toggle
        label="Critical path"
        hint="The chain of work that sets the median step's length"
        on={!!params.critical}
        onChange={(on) => setParams({ critical: on ? "median" : null, panel: on ? "path" : null })}
      />
      <Segmented
        label="Dragging"
        value={params.drag ?? ""}
        choices={[
          ["", "Pan"],
          ["select", "Select"],
        ]}
        onChange={(drag) => setParams({ drag })}
      />
      <div class="button-group">
        <IconButton
          icon="minus"
          label="Zoom out"
          onClick={() => changeView((view) => zoomed(view, 2))}
        />
        <IconButton
          icon="plus"
          label="Zoom in"
          onClick={() => changeView((view) => zoomed(view, 0.5))}
        />
        <IconButton
          icon="fit"
          label="Show the whole capture"
          onClick={() => changeView(() => props.whole)}
        />
      </div>
    </div>
  );
}
