import { formatInstant, formatPercent, formatPs, plural, UNKNOWN } from "../base/format";
import type { Tip, TipLine } from "../widgets/tooltip";
import { formatCounter } from "./draw-lanes";
import { PATH_HEIGHT, RULER_HEIGHT, Scene } from "./scene";
import { Tiles } from "./tile";
import type { Segment, Timeline } from "./types";
import { lengthOf } from "./view";

function segmentTip({ hosts, rows }: Timeline, segment: Segment): Tip {
  const lines: TipLine[] = [
    ["On the path", formatPs(lengthOf(segment))],
    ["Side", segment.side],
    ["Host", hosts[rows[segment.row]?.host ?? -1]?.host ?? UNKNOWN],
  ];
  return { title: segment.name, lines };
}

export function tipAt(scene: Scene, tiles: Tiles, x: number, y: number): Tip | undefined {
  const time = scene.timeAt(x);
  if (y < RULER_HEIGHT) {
    const title = formatInstant(time, lengthOf(scene.view) / scene.width);
    return { title, note: "Drag to select a range." };
  }
  if (scene.marks.path && y < RULER_HEIGHT + PATH_HEIGHT) {
    const segment = scene.marks.path.find(({ start, end }) => time >= start && time < end);
    return segment && segmentTip(scene.timeline, segment);
  }
  const hit = scene.hitTest(tiles, x, y);
  if (!hit) return undefined;
  const { row, tile, index } = hit;
  if (row.kind === "counter") {
    const { least, most, last } = tile.counterValues(index);
    const format = (value: number) => formatCounter(value, row.counts_bytes);
    const extremes: TipLine = ["In this pixel", `${format(least)} to ${format(most)}`];
    return { title: row.name ?? "", lines: [["Value", format(last)], least < most && extremes] };
  }
  const [name, activity] = tile.label(index);
  const busy = tile.busy(index);
  if (tile.events(index) === 1)
    return {
      title: name ?? "(unnamed)",
      lines: [["Duration", formatPs(busy)], !!activity && ["Activity", activity]],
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
