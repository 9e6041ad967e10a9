import { formatCount, plural } from "../base/format";
import { setParams, useParams } from "../routing/route";
import {
  Button,
  Flag,
  IconButton,
  Popover,
  SearchBox,
  Segmented,
  ZoomButtons,
} from "../widgets/controls";
import { CaveatList } from "../widgets/layout";
import { StepPicker } from "./step-picker";
import type { SearchResult, Span, Timeline } from "./types";
import { useSearch } from "./use-search";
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
  const matches = ({ total, rank, place }: SearchResult) =>
    total === 0
      ? "No match"
      : place
        ? `${formatCount(rank)} of ${formatCount(total)}`
        : `${formatCount(total)} found`;
  return (
    <div class="toolbar timeline-toolbar">
      <SearchBox label="Search events" onEnter={search.step} />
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
        {search.error?.message ?? (found && matches(found))}
      </output>
      {props.tooManyFlows && <span class="muted">Zoom in to see the arrows</span>}
      {caveats.length > 0 && (
        <Popover icon="info" label={plural(caveats.length, "caveat")}>
          <CaveatList caveats={caveats} />
        </Popover>
      )}
      <StepPicker timeline={props.timeline} show={props.show} />
      <Flag label="Arrows" title="Draw every launch and flow in view" param="arrows" />
      <Button
        label="Critical path"
        title="The chain of work that sets the median step's length"
        aria-pressed={!!params.critical}
        onClick={() =>
          setParams(
            params.critical
              ? { critical: null, panel: null }
              : { critical: "median", panel: "path" },
          )
        }
      />
      <Segmented
        label="Dragging"
        value={params.drag ?? ""}
        choices={[
          ["", "Pan"],
          ["select", "Select"],
        ]}
        param="drag"
      />
      <ZoomButtons
        onZoom={(direction) => changeView((view) => zoomed(view, 0.5 ** direction))}
        fitLabel="Show the whole capture"
        onFit={() => changeView(() => props.whole)}
      />
    </div>
  );
}
