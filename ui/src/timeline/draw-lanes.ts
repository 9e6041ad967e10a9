import { formatBytes, formatCell } from "../base/format";
import { Painter } from "./painter";
import { LaneTile } from "./tile";

export const formatCounter = (value: number, bytes: boolean) =>
  bytes ? formatBytes(value) : formatCell(value, "number");

/**
 * Draws events that are narrower than a pixel. The solid share of a column's height is the share
 * of its time that is busy, so both idle time and the shortest event show at every zoom.
 */
function drawColumns(
  painter: Painter,
  busy: Float32Array,
  colors: (string | undefined)[],
  top: number,
  height: number,
): void {
  const solidAt = (x: number) => {
    const share = busy[x] ?? 0;
    return share > 0.985
      ? height
      : Math.max(Math.min(2, height), Math.min(height - 1, Math.round(share * height)));
  };
  for (let x = 0, end = 1; x < busy.length; x = end++) {
    const color = colors[x];
    if (!color) continue;
    const solid = solidAt(x);
    while (end < busy.length && colors[end] === color && solidAt(end) === solid) end++;
    if (solid < height) painter.fill(color, x, top, end - x, height - solid, 0.35);
    painter.fill(color, x, top + height - solid, end - x, solid);
  }
}

export function drawEvents(
  painter: Painter,
  tile: LaneTile,
  top: number,
  laneHeight: number,
  oneColor?: string,
): void {
  const height = laneHeight > 3 ? laneHeight - 1 : laneHeight;
  const width = Math.ceil(painter.width);
  const [busy, priorities] = [new Float32Array(width), new Float32Array(width)];
  const colors = new Array<string | undefined>(width);
  for (let i = 0; i < tile.count; i++) {
    const [start, end] = [painter.x(tile.start(i)), painter.x(tile.end(i))];
    if (end < 0 || start >= width) continue;
    const [name, activity, matches] = tile.label(i);
    const wide = tile.events(i) === 1 && end - start >= 3;
    const color = oneColor ?? (matches ? painter.eventColor(name, activity, !wide) : "dimmed");
    const [left, right] = [Math.max(0, start), Math.min(width, end)];
    if (wide) {
      painter.fill(color, left, top, right - left - (end - start > 6 ? 0.75 : 0), height);
      const ink = matches ? "event-text" : "text-2";
      if (height > 12) painter.writeName(name ?? "", left, right, top + height / 2 + 0.5, ink);
      continue;
    }
    const density = end > start ? Math.min(1, (tile.busy(i) * painter.scale) / (end - start)) : 0;
    for (let x = Math.floor(left); x === Math.floor(left) || x < right; x++) {
      const part = (Math.min(right, x + 1) - Math.max(left, x)) * density;
      const priority = part + (matches ? 1 : 0);
      busy[x] = (busy[x] ?? 0) + part;
      if (priority < (priorities[x] ?? 0)) continue;
      priorities[x] = priority;
      colors[x] = color;
    }
  }
  drawColumns(painter, busy, colors, top, height);
}

export function drawCounter(
  painter: Painter,
  tile: LaneTile,
  top: number,
  height: number,
  bytes: boolean,
  endPs: number,
): void {
  const [low, high] = [Math.min(0, tile.least), Math.max(0, tile.most)];
  const y = (value: number) => top + height - ((value - low) / (high - low || 1)) * (height - 2);
  const right = painter.x(Math.min(endPs, tile.batch.window.end));
  const line = new Path2D();
  for (let i = 0; i < tile.count; i++) {
    const [x, { least, most, last }] = [painter.x(tile.start(i)), tile.counterValues(i)];
    for (const value of [least, most, last]) line.lineTo(x, y(value));
    line.lineTo(i + 1 < tile.count ? painter.x(tile.start(i + 1)) : right, y(last));
  }
  const { context } = painter;
  if (tile.count > 0) {
    const area = new Path2D(line);
    area.lineTo(right, y(0));
    area.lineTo(painter.x(tile.start(0)), y(0));
    context.fillStyle = context.strokeStyle = painter.color("copy");
    context.globalAlpha = 0.22;
    context.fill(area);
    context.globalAlpha = 1;
    context.lineWidth = 1;
    context.stroke(line);
  }
  const label = `max ${formatCounter(tile.most, bytes)}`;
  painter.fill("surface", 2, top, context.measureText(label).width + 6, 14, 0.8);
  painter.write(label, 5, top + 7, 200, "text-2");
}
