// The positions of the bands on the canvas, for drawing and for finding what the pointer is on.

import { clamp } from "../base/collections";
import { type Band, type BandLayout, LANE_HEIGHT, laneTop } from "./bands";
import { Tiles } from "./tile";
import type { EventRef, Flow, Segment, Span, Timeline } from "./types";
import { lengthOf } from "./view";

export const RULER_HEIGHT = 26;
export const PATH_HEIGHT = LANE_HEIGHT + 6;

export interface Range extends Span {
  /** Empty for all rows. */
  rows: string;
}

export interface Marks {
  selected?: EventRef;
  flows: readonly Flow[];
  range?: Range;
  path?: readonly Segment[];
}

export class Scene {
  /** The visible bands, pinned ones first. Their tops are positions on the canvas. */
  readonly bands: Band[];
  /** Where the rows that scroll begin. */
  readonly scrollingTop: number;
  private readonly all: Band[];
  private bandsByRow?: Map<number, Band>;

  constructor(
    readonly timeline: Timeline,
    layout: BandLayout,
    readonly view: Span,
    readonly width: number,
    readonly height: number,
    scrollTop: number,
    readonly marks: Marks,
  ) {
    const pinnedTop = RULER_HEIGHT + (marks.path ? PATH_HEIGHT : 0);
    this.scrollingTop = pinnedTop + layout.pinnedHeight;
    const moved = (bands: Band[], by: number) =>
      bands.map((band) => ({ ...band, top: band.top + by }));
    this.all = [
      ...moved(layout.pinned, pinnedTop),
      ...moved(layout.scrolling, this.scrollingTop - Math.round(scrollTop)),
    ];
    this.bands = this.all.filter(
      (band) => band.top < height && (band.pinned || band.top + band.height > this.scrollingTop),
    );
  }

  timeAt(x: number): number {
    return this.view.start + (x / this.width) * lengthOf(this.view);
  }

  visibleLanes(band: Band): number[] {
    if (band.row === undefined) return [];
    const first = Math.max(0, Math.floor(-band.top / band.laneHeight));
    const end = Math.min(band.lanes, Math.ceil((this.height - band.top) / band.laneHeight));
    return Array.from({ length: Math.max(0, end - first) }, (_, i) => first + i);
  }

  /** The band that shows a row or, collapsed, hides it. The band may be off screen. */
  bandOf(row: number): Band | undefined {
    this.bandsByRow ??= new Map(
      [...this.all].reverse().flatMap((band) => band.members.map((id) => [id, band] as const)),
    );
    return this.bandsByRow.get(row);
  }

  rowsBetween(a: number, b: number): number[] {
    const [top, bottom] = [Math.min(a, b), Math.max(a, b)];
    const upper = (band: Band) => (band.pinned ? band.top : Math.max(band.top, this.scrollingTop));
    return this.bands
      .filter((band) => upper(band) <= bottom && band.top + band.height > top)
      .flatMap((band) => band.members);
  }

  /** Finds the tile's record that is under a point, or within three pixels of it. */
  hitTest(tiles: Tiles, x: number, y: number) {
    const band = this.bands.find(
      ({ top, height, pinned }) =>
        y >= top && y < top + height && (pinned || y >= this.scrollingTop),
    );
    if (band?.row === undefined) return undefined;
    const lane = clamp(Math.floor((y - laneTop(band, 0)) / band.laneHeight), 0, band.lanes - 1);
    const [tile, row, time] = [
      tiles.get(band.row, lane),
      this.timeline.rows[band.row],
      this.timeAt(x),
    ];
    if (!tile || !row) return undefined;
    let [index, nearest] = [-1, (3 * lengthOf(this.view)) / this.width];
    for (let i = 0; i < tile.count; i++) {
      const counts = row.kind === "counter";
      const distance = Math.max(tile.start(i) - time, counts ? 0 : time - tile.end(i), 0);
      if (distance <= nearest) [index, nearest] = [i, distance];
    }
    return index < 0 ? undefined : { id: band.row, row, tile, index };
  }
}
