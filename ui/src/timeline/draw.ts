import { clamp } from "../base/collections";
import { formatInstant, formatPs, roundStep } from "../base/format";
import { LANE_HEIGHT, laneTop } from "./bands";
import { drawCounter, drawEvents } from "./draw-lanes";
import { inIdRanges } from "./id-ranges";
import { Painter } from "./painter";
import { PATH_HEIGHT, type Range, RULER_HEIGHT, Scene } from "./scene";
import { Tiles } from "./tile";
import { type EventRef, type Flow, type Segment, spanOf } from "./types";
import { lengthOf } from "./view";

function clipped(painter: Painter, top: number, draw: () => void): void {
  painter.context.save();
  painter.context.beginPath();
  painter.context.rect(0, top, painter.width, painter.height);
  painter.context.clip();
  draw();
  painter.context.restore();
}

function drawRuler(painter: Painter): void {
  const { view, context } = painter;
  const longestLabel = formatInstant(view.end, lengthOf(view) / 20);
  const room = Math.max(90, context.measureText(longestLabel).width + 24);
  const step = roundStep(room / painter.scale);
  for (let i = Math.max(0, Math.floor(view.start / step)); i * step < view.end; i++) {
    const x = Math.round(painter.x(i * step));
    painter.fill("grid", x, 6, 1, painter.height);
    if (x >= 0)
      painter.write(formatInstant(i * step, step), x + 5, RULER_HEIGHT / 2, 200, "text-2");
  }
  painter.fill("border", 0, RULER_HEIGHT - 1, painter.width, 1);
}

function drawBands(painter: Painter, scene: Scene, tiles: Tiles, pinned: boolean): void {
  for (const band of scene.bands.filter((candidate) => candidate.pinned === pinned)) {
    const { level, top, height, laneHeight } = band;
    if (level !== "row")
      painter.fill(level === "host" ? "surface-3" : "surface-2", 0, top, painter.width, height);
    painter.fill("grid", 0, top + height - 1, painter.width, 1);
    const row = scene.timeline.rows[band.row ?? -1];
    for (const lane of scene.visibleLanes(band)) {
      const tile = tiles.get(band.row ?? -1, lane);
      if (!tile || !row) continue;
      const hostEnd = scene.timeline.hosts[row.host]?.end_ps ?? 0;
      const y = laneTop(band, lane);
      if (row.kind === "counter")
        drawCounter(painter, tile, y, laneHeight, row.counts_bytes, hostEnd);
      else drawEvents(painter, tile, y, laneHeight, row.kind === "steps" ? "step" : undefined);
    }
  }
}

/** The y of a lane's middle, or of the pinned rows' edge if the lane has scrolled under them. */
function middleOf(scene: Scene, row: number, lane: number): number | undefined {
  const band = scene.bandOf(row);
  if (!band) return undefined;
  const y =
    band.row === row ? laneTop(band, lane) + band.laneHeight / 2 : band.top + band.height / 2;
  return band.pinned ? y : clamp(y, scene.scrollingTop, scene.height + 20);
}

function drawFlow(painter: Painter, scene: Scene, { from, to }: Flow): void {
  const [y0, y1] = [middleOf(scene, from.row, from.lane), middleOf(scene, to.row, to.lane)];
  if (y0 === undefined || y1 === undefined) return;
  const [x0, x1] = [
    painter.x(clamp(to.start_ps, from.start_ps, spanOf(from).end)),
    painter.x(to.start_ps),
  ];
  const bend = clamp(Math.abs(x1 - x0) / 2, 24, 120);
  const { context } = painter;
  context.strokeStyle = context.fillStyle = painter.color("text");
  context.lineWidth = 1;
  context.globalAlpha = scene.marks.flows.length > 20 ? 0.35 : 0.9;
  context.stroke(new Path2D(`M${x0} ${y0}C${x0 + bend} ${y0} ${x1 - bend} ${y1} ${x1 - 4} ${y1}`));
  context.fill(new Path2D(`M${x1} ${y1}l-7 -3.5v7zM${x0 - 2} ${y0}a2 2 0 1 0 0 -0.1z`));
  context.globalAlpha = 1;
}

function drawSelected(painter: Painter, scene: Scene, place: EventRef): void {
  const band = scene.bandOf(place.row);
  if (band?.row !== place.row || place.lane >= band.lanes) return;
  const [left, right] = [painter.x(place.start_ps), painter.x(spanOf(place).end)];
  clipped(painter, band.pinned ? RULER_HEIGHT : scene.scrollingTop, () => {
    painter.context.strokeStyle = painter.color("text");
    painter.context.lineWidth = 2;
    painter.context.strokeRect(
      left,
      laneTop(band, place.lane),
      Math.max(1, right - left),
      Math.max(2, band.laneHeight - 1),
    );
  });
}

function drawPath(painter: Painter, scene: Scene, path: readonly Segment[]): void {
  const line = new Path2D();
  for (const { start, end, row, name, side } of path) {
    const [left, right, y] = [painter.x(start), painter.x(end), middleOf(scene, row, 0)];
    if (y !== undefined) for (const x of [left, right]) line.lineTo(x, y + LANE_HEIGHT / 2 - 1);
    if (right < 0 || left > painter.width) continue;
    const [from, to] = [Math.max(0, left), Math.min(painter.width, right)];
    const activity = side === "device" ? "compute" : side === "communication" ? side : null;
    const color = side === "latency" ? "dimmed" : painter.eventColor(name, activity);
    painter.fill(color, from, RULER_HEIGHT + 3, to - from, LANE_HEIGHT - 1);
    painter.writeName(name, from, to, RULER_HEIGHT + PATH_HEIGHT / 2, "event-text");
    painter.fill("bad", from, RULER_HEIGHT + PATH_HEIGHT - 4, to - from + 0.5, 2);
  }
  painter.fill("border", 0, RULER_HEIGHT + PATH_HEIGHT - 1, painter.width, 1);
  painter.context.strokeStyle = painter.color("bad");
  painter.context.lineWidth = 1.5;
  painter.context.stroke(line);
}

function drawRange(painter: Painter, scene: Scene, range: Range): void {
  const [left, right] = [painter.x(range.start), painter.x(range.end)];
  for (const band of scene.bands) {
    if (range.rows && !band.members.some((id) => inIdRanges(id, range.rows))) continue;
    const top = band.pinned ? band.top : Math.max(band.top, scene.scrollingTop);
    painter.fill("accent", left, top, right - left, band.top + band.height - top, 0.09);
  }
  for (const x of [left, right]) painter.fill("accent", Math.round(x), 0, 1, painter.height);
  if (right < 0 || left > painter.width) return;
  const label = formatPs(lengthOf(range));
  const size = painter.context.measureText(label).width + 14;
  const middle = (Math.max(0, left) + Math.min(painter.width, right)) / 2;
  const x = clamp(middle - size / 2, 0, painter.width - size);
  painter.fill("accent", left, RULER_HEIGHT - 3, right - left, 2);
  painter.fill("accent", x, 4, size, RULER_HEIGHT - 7);
  painter.write(label, x + 7, RULER_HEIGHT / 2 + 1, size, "on-accent");
}

export function drawScene(painter: Painter, scene: Scene, tiles: Tiles): void {
  const { selected, flows, range, path } = scene.marks;
  drawRuler(painter);
  drawBands(painter, scene, tiles, true);
  clipped(painter, scene.scrollingTop, () => drawBands(painter, scene, tiles, false));
  if (scene.bands[0]?.pinned) painter.fill("text-3", 0, scene.scrollingTop - 1, painter.width, 1);
  if (range) drawRange(painter, scene, range);
  if (path) drawPath(painter, scene, path);
  if (selected) drawSelected(painter, scene, selected);
  for (const flow of flows) drawFlow(painter, scene, flow);
}
