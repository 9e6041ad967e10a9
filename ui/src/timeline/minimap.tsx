import { useEffect, useMemo, useRef } from "preact/hooks";
import { maxOf } from "../base/collections";
import { useSize } from "../base/hooks";
import { useTheme } from "../theme/theme";
import { summaryRowOf } from "./bands";
import { drawEvents } from "./draw-lanes";
import { Painter } from "./painter";
import type { Span, Timeline } from "./types";
import { useTiles } from "./use-tiles";
import { lengthOf, panned } from "./view";

/** A strip of the whole capture, with the busiest device's work, the matches and the view. */
export function Minimap(props: {
  timeline: Timeline;
  whole: Span;
  view: Span;
  density?: number[];
  setView: (view: Span) => void;
}) {
  const { timeline, whole, view, density } = props;
  const theme = useTheme();
  const { ref, width, height } = useSize();
  const canvas = useRef<HTMLCanvasElement>(null);
  const grab = useRef<{ time: number; view?: Span }>();
  const row = useMemo(() => summaryRowOf(timeline, [...timeline.rows.keys()]) ?? 0, [timeline]);
  const tiles = useTiles(timeline, { view: whole, width, lanes: [[row, 0]], pattern: {} });
  const tile = tiles.get(row, 0);

  useEffect(() => {
    if (!canvas.current || width === 0) return;
    const painter = new Painter(canvas.current, width, height, whole, theme);
    if (tile && timeline.rows[row]?.kind !== "counter") drawEvents(painter, tile, 9, 13, "other");
    const highest = maxOf(density ?? []);
    density?.forEach((count, i) => {
      const size = 5 + ((height - 8) * count) / highest;
      const [x, across] = [
        painter.x((i * timeline.end_ps) / density.length),
        width / density.length,
      ];
      if (count > 0) painter.fill("input", x, height - size, Math.max(2, across), size);
    });
  }, [tile, density, width, height, theme]);

  const timeOf = (event: PointerEvent) => whole.start + (event.offsetX / width) * lengthOf(whole);
  const press = (event: PointerEvent) => {
    const time = timeOf(event);
    const holdsWindow =
      time > view.start && time < view.end && lengthOf(view) < 0.9 * lengthOf(whole);
    grab.current = { time, view: holdsWindow ? view : undefined };
    canvas.current?.setPointerCapture(event.pointerId);
  };
  const drag = (event: PointerEvent) => {
    if (!grab.current) return;
    const [{ time: from, view: held }, time] = [grab.current, timeOf(event)];
    if (held) props.setView(panned(held, (time - from) / lengthOf(held)));
    else if (Math.abs(time - from) > lengthOf(whole) / 400)
      props.setView({ start: Math.min(from, time), end: Math.max(from, time) });
    else if (event.type === "pointerup")
      props.setView({ start: time - lengthOf(view) / 2, end: time + lengthOf(view) / 2 });
    if (event.type === "pointerup") grab.current = undefined;
  };
  const share = (ps: number) => `${(ps / lengthOf(whole)) * 100}%`;
  return (
    <div
      class="minimap"
      ref={ref}
      title="The whole capture. Drag to choose a window, or to move it."
    >
      <canvas ref={canvas} onPointerDown={press} onPointerMove={drag} onPointerUp={drag} />
      <div
        class="minimap-window"
        style={{ left: share(view.start - whole.start), width: share(lengthOf(view)) }}
      />
    </div>
  );
}
