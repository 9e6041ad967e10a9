// The scrolling rows, and what the mouse, trackpad and W/A/S/D do to them.

import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError } from "../api/client";
import { clamp } from "../base/collections";
import { focusForScrolling, useLatest, useSize } from "../base/hooks";
import type { Patch } from "../routing/route";
import { useTheme } from "../theme/theme";
import { Failure } from "../widgets/states";
import { hideTip, showTip } from "../widgets/tooltip";
import type { BandLayout } from "./bands";
import { drawScene } from "./draw";
import { tipAt } from "./hover";
import { formatIdRanges } from "./id-ranges";
import { keysOf } from "./keys";
import { Painter } from "./painter";
import { RowLabels } from "./row-labels";
import { type Marks, type Range, RULER_HEIGHT, Scene } from "./scene";
import type { Span, Timeline } from "./types";
import { useHeldKeys } from "./use-held-keys";
import { useTiles } from "./use-tiles";
import { panned, zoomed } from "./view";

interface Props {
  timeline: Timeline;
  layout: BandLayout;
  view: Span;
  scrollTop: number;
  marks: Marks;
  pattern: Patch;
  /** Whether a plain drag selects, in place of panning. */
  selecting: boolean;
  frame: { ref: RefObject<HTMLDivElement>; height: number };
  scroller: RefObject<HTMLDivElement>;
  changeView: (change: (view: Span) => Span) => void;
  onScroll: (top: number) => void;
  onPick: (event?: string) => void;
  onRange: (range: Range) => void;
  onFocus: () => void;
}

interface Drag {
  x: number;
  y: number;
  view: Span;
  scrollTop: number;
  selects: boolean;
  moved: boolean;
}

export function Tracks(props: Props) {
  const { timeline, layout, view, frame, scroller, changeView } = props;
  const theme = useTheme();
  const { ref: surface, width } = useSize();
  const canvas = useRef<HTMLCanvasElement>(null);
  const drag = useRef<Drag>();
  const pointer = useRef(0.5);
  const [draft, setDraft] = useState<Range>();

  const marks = { ...props.marks, range: draft ?? props.marks.range };
  const scene = new Scene(timeline, layout, view, width, frame.height, props.scrollTop, marks);
  const lanes = scene.bands.flatMap((band) =>
    scene.visibleLanes(band).map((lane) => [band.row ?? 0, lane] as const),
  );
  const tiles = useTiles(timeline, { view, width, lanes, pattern: props.pattern });

  const latest = useLatest({ scene, theme });
  const drawing = useRef(0);
  useLayoutEffect(() => {
    drawing.current ||= requestAnimationFrame(() => {
      drawing.current = 0;
      const { scene, theme } = latest.current;
      if (!canvas.current || scene.width === 0) return;
      drawScene(
        new Painter(canvas.current, scene.width, scene.height, scene.view, theme),
        scene,
        tiles,
      );
      canvas.current.setAttribute("aria-busy", String(!tiles.complete));
    });
  });
  useLayoutEffect(() => {
    const element = scroller.current;
    if (element && Math.abs(element.scrollTop - props.scrollTop) > 1)
      element.scrollTop = props.scrollTop;
  }, [props.scrollTop, frame.height > 0]);

  useEffect(() => focusForScrolling(scroller.current), []);

  useHeldKeys((key, seconds) => {
    hideTip();
    if (key === "w" || key === "s")
      changeView((old) =>
        zoomed(old, Math.exp((key === "w" ? -3.5 : 3.5) * seconds), pointer.current),
      );
    else changeView((old) => panned(old, (key === "a" ? -1.2 : 1.2) * seconds));
  });

  const wheel = (event: WheelEvent) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    hideTip();
    // A pinch arrives as a wheel with Ctrl, in small steps.
    if (event.shiftKey || Math.abs(across) > Math.abs(down))
      changeView((old) => panned(old, (across || down) / width));
    else if (event.ctrlKey || event.metaKey || event.altKey || event.offsetY < RULER_HEIGHT)
      changeView((old) =>
        zoomed(old, Math.exp(clamp(down * 0.012, -0.4, 0.4)), event.offsetX / width),
      );
    else return;
    event.preventDefault();
  };
  const press = (event: PointerEvent) => {
    if (event.button !== 0) return;
    const { offsetX: x, offsetY: y } = event;
    const selects = props.selecting !== event.shiftKey || y < RULER_HEIGHT;
    drag.current = { x, y, view, scrollTop: props.scrollTop, selects, moved: false };
    canvas.current?.setPointerCapture(event.pointerId);
  };
  const move = (event: PointerEvent) => {
    const [{ offsetX: x, offsetY: y }, held] = [event, drag.current];
    pointer.current = clamp(x / width, 0, 1);
    const tip = held ? undefined : tipAt(scene, tiles, x, y);
    if (tip) showTip(event, tip);
    else hideTip();
    if (!held || !(held.moved ||= Math.hypot(x - held.x, y - held.y) > 4)) return;
    if (held.selects) {
      const rows = held.y < RULER_HEIGHT ? "" : formatIdRanges(scene.rowsBetween(held.y, y));
      setDraft({
        start: scene.timeAt(Math.min(held.x, x)),
        end: scene.timeAt(Math.max(held.x, x)),
        rows,
      });
    } else {
      changeView(() => panned(held.view, (held.x - x) / width));
      scroller.current?.scrollTo({ top: held.scrollTop + held.y - y });
    }
  };
  const release = (event: PointerEvent) => {
    if (drag.current && !drag.current.moved) {
      const hit = scene.hitTest(tiles, event.offsetX, event.offsetY);
      props.onPick(
        hit && hit.row.kind !== "counter"
          ? `${keysOf(timeline).row(hit.id)}:${hit.tile.longest(hit.index)}`
          : undefined,
      );
    }
    if (draft && draft.end - draft.start >= 1) props.onRange(draft);
    drag.current = undefined;
    setDraft(undefined);
  };
  const leave = () => {
    pointer.current = 0.5;
    hideTip();
  };

  return (
    <div class="tracks" ref={frame.ref}>
      <div
        class="tracks-scroller"
        ref={scroller}
        tabIndex={0}
        role="application"
        aria-label="Timeline"
        onScroll={(e) => props.onScroll(e.currentTarget.scrollTop)}
      >
        <div
          style={{
            height: Math.max(frame.height, scene.scrollingTop + layout.scrollingHeight + 24),
          }}
        >
          <div class="tracks-window" style={{ height: frame.height }}>
            <RowLabels scene={scene} />
            <div class="tracks-surface" ref={surface}>
              <canvas
                ref={canvas}
                class={props.selecting ? "selecting" : ""}
                onWheel={wheel}
                onPointerDown={press}
                onPointerMove={move}
                onPointerUp={release}
                onPointerCancel={() => (drag.current = undefined)}
                onPointerLeave={leave}
                onDblClick={props.onFocus}
              />
            </div>
          </div>
        </div>
      </div>
      {tiles.error && (
        <div class="tracks-failure">
          <Failure
            error={tiles.error}
            retry={() =>
              tiles.error instanceof ApiError && tiles.error.status === 409
                ? location.reload()
                : tiles.retry()
            }
          />
        </div>
      )}
    </div>
  );
}
