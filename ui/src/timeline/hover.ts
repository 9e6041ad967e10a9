import { formatInstant, formatPercent, formatPs, plural, UNKNOWN } from "../base/format";
import type { Tip } from "../widgets/tooltip";
import { formatCounter } from "./draw-lanes";
import { PATH_HEIGHT, RULER_HEIGHT, Scene } from "./scene";
import { Tiles } from "./tile";
import { lengthOf } from "./view";

export function tipAt(scene: Scene, tiles: Tiles, x: number, y: number): Tip | undefined {
  const time = scene.timeAt(x);
  if (y < RULER_HEIGHT)
    return {
      title: formatInstant(time, lengthOf(scene.view) / scene.width),
      note: "Drag to select a range.",
    };
  if (scene.marks.path && y < RULER_HEIGHT + PATH_HEIGHT) {
    const segment = scene.marks.path.find(({ start, end }) => time >= start && time < end);
    return (
      segment && {
        title: segment.name,
        lines: [
          ["On the path", formatPs(lengthOf(segment))],
          ["Side", segment.side],
          [
            "Host",
            scene.timeline.hosts[scene.timeline.rows[segment.row]?.host ?? -1]?.host ?? UNKNOWN,
          ],
        ],
      }
    );
  }
  const hit = scene.hitTest(tiles, x, y);
  if (!hit) return undefined;
  const { row, tile, index } = hit;
  if (row.kind === "counter") {
    const { least, most, last } = tile.counterValues(index);
    const format = (value: number) => formatCounter(value, row.counts_bytes);
    const extremes =
      least < most ? ([["In this pixel", `${format(least)} to ${format(most)}`]] as const) : [];
    return { title: row.name ?? "", lines: [["Value", format(last)], ...extremes] };
  }
  const [name, activity] = tile.label(index);
  const busy = tile.busy(index);
  if (tile.events(index) === 1)
    return {
      title: name ?? "(unnamed)",
      lines: [
        ["Duration", formatPs(busy)],
        ...(activity ? ([["Activity", activity]] as const) : []),
      ],
    };
  const share = Math.min(1, busy / (tile.end(index) - tile.start(index)) || 0);
  return {
    title: plural(tile.events(index), "event"),
    lines: [
      ["Busy", `${formatPs(busy)} (${formatPercent(share)})`],
      ["Longest", name ?? "(unnamed)"],
    ],
    note: "Zoom in to tell them apart.",
  };
}
