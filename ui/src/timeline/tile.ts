// Fetches and keeps the pieces of the lanes on screen. src/server/timeline_tile.cc has the layout.

import { request, routeOf } from "../lib/api";
import type { Patch } from "../lib/route";
import { groupBy } from "../lib/rows";
import { listOf, runsText } from "./bands";
import type { Span } from "./types";
import { lengthOf } from "./view";

const RECORD_BYTES = 24;
const MOST_LANES = 400;
const MOST_PIXELS = 8192;
const MOST_KEPT = 1200;
/** Beyond each edge, as a share of the view, so that a pan has something to show. */
const MARGIN = 0.2;

type Label = [name: string | null, activity: string | null, matches: boolean];

interface Header {
  lanes: { row: number; lane: number; records: number; least?: number; most?: number }[];
  labels: Label[];
}

export interface Source {
  window: Span;
  psPerPixel: number;
  /** The scale of the view that it was fetched for. */
  psPerScreenPixel: number;
  pattern: string;
  labels: Label[];
}

/** One lane's records. A piece is one event, or the narrow ones of a pixel or two. */
export class LaneTile {
  readonly count: number;

  constructor(
    readonly source: Source,
    private readonly data: DataView,
    readonly least = 0,
    readonly most = 0,
  ) {
    this.count = data.byteLength / RECORD_BYTES;
  }

  private float(i: number, field: number): number {
    return this.data.getFloat32(i * RECORD_BYTES + 4 * field, true);
  }
  private whole(i: number, field: number): number {
    return this.data.getUint32(i * RECORD_BYTES + 4 * field, true);
  }

  start(i: number): number {
    return this.source.window.start + this.float(i, 0) * this.source.psPerPixel;
  }
  end(i: number): number {
    return this.source.window.start + this.float(i, 1) * this.source.psPerPixel;
  }
  busy(i: number): number {
    return this.float(i, 2);
  }
  events(i: number): number {
    return this.whole(i, 3);
  }
  longest(i: number): number {
    return this.whole(i, 4);
  }
  label(i: number): Label {
    return this.source.labels[this.whole(i, 5)] ?? [null, null, true];
  }
  /** Of a counter. */
  swing(i: number): { least: number; most: number; last: number } {
    return {
      least: this.float(i, 1),
      most: this.float(i, 2),
      last: this.data.getFloat64(i * RECORD_BYTES + 16, true),
    };
  }
}

export interface Need {
  view: Span;
  width: number;
  lanes: (readonly [row: number, lane: number])[];
  pattern: Patch;
}

export class Tiles {
  private readonly kept = new Map<string, LaneTile>();
  private readonly control = new AbortController();
  private need?: Need;
  private fetching = false;
  error?: Error;

  constructor(
    /** The path and version of the capture. */
    private readonly capture: Patch,
    private readonly onChange: () => void,
  ) {}

  get(row: number, lane: number): LaneTile | undefined {
    return this.kept.get(`${row}:${lane}`);
  }

  /** Whether all that was last asked for is here. */
  get complete(): boolean {
    return !!this.need && this.missing(this.need).length === 0;
  }

  /** One request is under way at a time, and the next is for the latest need. */
  want(need: Need): void {
    this.need = need;
    if (this.fetching || this.error || need.width <= 0) return;
    const lanes = this.missing(need).slice(0, MOST_LANES);
    if (lanes.length === 0) return;
    this.fetching = true;
    void this.fetch({ ...need, lanes })
      .catch((error: Error) => (this.error = error))
      .then(() => {
        this.fetching = false;
        if (this.control.signal.aborted) return;
        this.onChange();
        if (this.need) this.want(this.need);
      });
  }

  retry(): void {
    this.error = undefined;
    this.onChange();
  }

  close(): void {
    this.control.abort();
  }

  private missing({ view, width, lanes, pattern }: Need): Need["lanes"] {
    const wanted = JSON.stringify(pattern);
    return lanes.filter(([row, lane]) => {
      const source = this.get(row, lane)?.source;
      if (!source || source.pattern !== wanted) return true;
      const sharp = Math.abs((source.psPerScreenPixel * width) / lengthOf(view) - 1) < 0.02;
      return !sharp || source.window.start > view.start || source.window.end < view.end;
    });
  }

  private async fetch({ view, width, lanes, pattern }: Need): Promise<void> {
    const margin = lengthOf(view) * MARGIN;
    const window = { start: Math.floor(view.start - margin), end: Math.ceil(view.end + margin) };
    const pixels = Math.min(MOST_PIXELS, Math.ceil(width * (1 + 2 * MARGIN)));
    const runs = [...groupBy(lanes, ([row]) => row)].flatMap(([row, own]) =>
      listOf(runsText(own.map(([, lane]) => lane))).map((run) => `${row}:${run}`),
    );
    const route = routeOf("timeline/tile", {
      ...this.capture,
      start_ps: window.start,
      end_ps: window.end,
      pixels,
      lanes: runs.join(","),
      ...pattern,
    });
    const bytes = await (await request(route, { signal: this.control.signal })).arrayBuffer();

    let at = 4 + new DataView(bytes).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(bytes.slice(4, at))) as Header;
    const source = {
      window,
      psPerPixel: lengthOf(window) / pixels,
      psPerScreenPixel: lengthOf(view) / width,
      pattern: JSON.stringify(pattern),
      labels: header.labels,
    };
    for (const { row, lane, records, least, most } of header.lanes) {
      const data = new DataView(bytes.slice(at, (at += records * RECORD_BYTES)));
      this.kept.delete(`${row}:${lane}`);
      this.kept.set(`${row}:${lane}`, new LaneTile(source, data, least, most));
    }
    for (const key of [...this.kept.keys()].slice(0, -MOST_KEPT)) this.kept.delete(key);
  }
}
