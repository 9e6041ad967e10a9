import { roundStep } from "../charts/axes";
import { formatInstant, formatPs } from "../lib/format";
import { clamp } from "../lib/rows";
import { isAmongRows, LANE_HEIGHT, laneTop } from "./bands";
import { drawCounter, drawEvents } from "./draw-lanes";
import type { Pen } from "./pen";
import { PATH_HEIGHT, type Range, RULER_HEIGHT, type Scene } from "./scene";
import type { Tiles } from "./tile";
import { type Flow, type Place, type Segment, spanOf } from "./types";
import { lengthOf } from "./view";

function clipped(pen: Pen, top: number, draw: () => void): void {
  pen.context.save();
  pen.context.beginPath();
  pen.context.rect(0, top, pen.width, pen.height);
  pen.context.clip();
  draw();
  pen.context.restore();
}

function drawRuler(pen: Pen): void {
  const label = (time: number, step: number) => formatInstant(time, step);
  const room = Math.max(
    90,
    pen.context.measureText(label(pen.view.end, lengthOf(pen.view) / 20)).width + 24,
  );
  const step = roundStep(room / pen.scale);
  for (let i = Math.max(0, Math.floor(pen.view.start / step)); i * step < pen.view.end; i++) {
    const x = Math.round(pen.x(i * step));
    pen.fill(pen.color("grid"), x, 6, 1, pen.height);
    if (x >= 0) pen.write(label(i * step, step), x + 5, RULER_HEIGHT / 2, 200, pen.color("text-2"));
  }
  pen.fill(pen.color("border"), 0, RULER_HEIGHT - 1, pen.width, 1);
}

function drawBands(pen: Pen, scene: Scene, tiles: Tiles, pinned: boolean): void {
  for (const band of scene.bands.filter((candidate) => candidate.pinned === pinned)) {
    if (band.level !== "row")
      pen.fill(
        pen.color(band.level === "host" ? "surface-3" : "surface-2"),
        0,
        band.top,
        pen.width,
        band.height,
      );
    pen.fill(pen.color("grid"), 0, band.top + band.height - 1, pen.width, 1);
    const row = scene.timeline.rows[band.row ?? -1];
    for (const lane of scene.lanesInSight(band)) {
      const tile = tiles.get(band.row ?? -1, lane);
      if (!tile || !row) continue;
      const hostEnd = scene.timeline.hosts[row.host]?.end_ps ?? 0;
      if (row.kind === "counter")
        drawCounter(pen, tile, laneTop(band, 0), band.laneHeight, row.counts_bytes, hostEnd);
      else
        drawEvents(
          pen,
          tile,
          laneTop(band, lane),
          band.laneHeight,
          row.kind === "steps" ? pen.color("step") : undefined,
        );
    }
  }
}

/** The middle of a lane; at the edge if it has scrolled under the pinned rows. */
function middleOf(scene: Scene, row: number, lane: number): number | undefined {
  const band = scene.homeOf(row);
  if (!band) return undefined;
  const y =
    band.row === row ? laneTop(band, lane) + band.laneHeight / 2 : band.top + band.height / 2;
  return band.pinned ? y : clamp(y, scene.scrollingTop, scene.height + 20);
}

function drawFlow(pen: Pen, scene: Scene, { from, to }: Flow): void {
  const [y0, y1] = [middleOf(scene, from.row, from.lane), middleOf(scene, to.row, to.lane)];
  if (y0 === undefined || y1 === undefined) return;
  const [x0, x1] = [pen.x(clamp(to.start_ps, from.start_ps, spanOf(from).end)), pen.x(to.start_ps)];
  const bend = clamp(Math.abs(x1 - x0) / 2, 24, 120);
  const { context } = pen;
  context.strokeStyle = context.fillStyle = pen.color("text");
  context.lineWidth = 1;
  context.globalAlpha = scene.marks.flows.length > 20 ? 0.35 : 0.9;
  context.stroke(new Path2D(`M${x0} ${y0}C${x0 + bend} ${y0} ${x1 - bend} ${y1} ${x1 - 4} ${y1}`));
  context.fill(new Path2D(`M${x1} ${y1}l-7 -3.5v7zM${x0 - 2} ${y0}a2 2 0 1 0 0 -0.1z`));
  context.globalAlpha = 1;
}

function drawSelected(pen: Pen, scene: Scene, place: Place): void {
  const band = scene.homeOf(place.row);
  if (band?.row !== place.row || place.lane >= band.lanes) return;
  const [left, right] = [pen.x(place.start_ps), pen.x(spanOf(place).end)];
  clipped(pen, band.pinned ? RULER_HEIGHT : scene.scrollingTop, () => {
    pen.context.strokeStyle = pen.color("text");
    pen.context.lineWidth = 2;
    pen.context.strokeRect(
      left,
      laneTop(band, place.lane),
      Math.max(1, right - left),
      Math.max(2, band.laneHeight - 1),
    );
  });
}

function drawPath(pen: Pen, scene: Scene, path: readonly Segment[]): void {
  const line = new Path2D();
  const red = pen.color("bad");
  for (const { start, end, row, name, side } of path) {
    const [left, right, y] = [pen.x(start), pen.x(end), middleOf(scene, row, 0)];
    if (y !== undefined) for (const x of [left, right]) line.lineTo(x, y + LANE_HEIGHT / 2 - 1);
    if (right < 0 || left > pen.width) continue;
    const [from, to] = [Math.max(0, left), Math.min(pen.width, right)];
    const activity = side === "device" ? "compute" : side === "communication" ? side : null;
    pen.fill(
      side === "latency" ? pen.color("dimmed") : pen.eventColor(name, activity),
      from,
      RULER_HEIGHT + 3,
      to - from,
      LANE_HEIGHT - 1,
    );
    if (to - from > 22)
      pen.write(
        name,
        from + 4,
        RULER_HEIGHT + PATH_HEIGHT / 2,
        to - from - 7,
        pen.color("event-text"),
      );
    pen.fill(red, from, RULER_HEIGHT + PATH_HEIGHT - 4, to - from + 0.5, 2);
  }
  pen.fill(pen.color("border"), 0, RULER_HEIGHT + PATH_HEIGHT - 1, pen.width, 1);
  pen.context.strokeStyle = red;
  pen.context.lineWidth = 1.5;
  pen.context.stroke(line);
}

function drawRange(pen: Pen, scene: Scene, range: Range): void {
  const [left, right, accent] = [pen.x(range.start), pen.x(range.end), pen.color("accent")];
  for (const band of scene.bands) {
    if (range.rows && !band.members.some((id) => isAmongRows(id, range.rows))) continue;
    const top = band.pinned ? band.top : Math.max(band.top, scene.scrollingTop);
    pen.fill(accent, left, top, right - left, band.top + band.height - top, 0.09);
  }
  for (const x of [left, right]) pen.fill(accent, Math.round(x), 0, 1, pen.height);
  if (right < 0 || left > pen.width) return;
  const label = formatPs(lengthOf(range));
  const size = pen.context.measureText(label).width + 14;
  const x = clamp((Math.max(0, left) + Math.min(pen.width, right) - size) / 2, 0, pen.width - size);
  pen.fill(accent, left, RULER_HEIGHT - 3, right - left, 2);
  pen.fill(accent, x, 4, size, RULER_HEIGHT - 7);
  pen.write(label, x + 7, RULER_HEIGHT / 2 + 1, size, pen.color("on-accent"));
}

export function drawScene(pen: Pen, scene: Scene, tiles: Tiles): void {
  const { selected, flows, range, path } = scene.marks;
  drawRuler(pen);
  drawBands(pen, scene, tiles, true);
  clipped(pen, scene.scrollingTop, () => drawBands(pen, scene, tiles, false));
  if (scene.bands[0]?.pinned)
    pen.fill(pen.color("text-3"), 0, scene.scrollingTop - 1, pen.width, 1);
  if (range) drawRange(pen, scene, range);
  if (path) drawPath(pen, scene, path);
  if (selected) drawSelected(pen, scene, selected);
  for (const flow of flows) drawFlow(pen, scene, flow);
}
