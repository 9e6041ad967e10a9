// Fetches and caches the visible lanes' events. src/server/timeline_tile.cc defines the format.

import { request, routeOf } from "../api/client";
import { groupBy } from "../base/collections";
import { listOf, type Patch } from "../routing/route";
import { formatIdRanges } from "./id-ranges";
import type { Span } from "./types";
import { lengthOf } from "./view";

const RECORD_BYTES = 24;
const MAX_LANES = 400;
const MAX_PIXELS = 8192;
const MAX_CACHED = 1200;
/** The share of the view that is also fetched on each side, so that a pan has something to show. */
const MARGIN = 0.2;

type Label = [name: string | null, activity: string | null, matches: boolean];

interface Header {
  lanes: { row: number; lane: number; records: number; least?: number; most?: number }[];
  labels: Label[];
}

interface TileBatch {
  window: Span;
  psPerPixel: number;
  /** The scale of the view that it was fetched for. */
  psPerScreenPixel: number;
  pattern: string;
  labels: Label[];
}

/** One lane's records. A record is one event, or all the narrow events of a pixel or two. */
export class LaneTile {
  readonly count: number;

  constructor(
    readonly batch: TileBatch,
    private readonly data: DataView,
    readonly least = 0,
    readonly most = 0,
  ) {
    this.count = data.byteLength / RECORD_BYTES;
  }

  private float(i: number, field: number): number {
    return this.data.getFloat32(i * RECORD_BYTES + 4 * field, true);
  }
  private integer(i: number, field: number): number {
    return this.data.getUint32(i * RECORD_BYTES + 4 * field, true);
  }

  start(i: number): number {
    return this.batch.window.start + this.float(i, 0) * this.batch.psPerPixel;
  }
  end(i: number): number {
    return this.batch.window.start + this.float(i, 1) * this.batch.psPerPixel;
  }
  busy(i: number): number {
    return this.float(i, 2);
  }
  events(i: number): number {
    return this.integer(i, 3);
  }
  longest(i: number): number {
    return this.integer(i, 4);
  }
  label(i: number): Label {
    return this.batch.labels[this.integer(i, 5)] ?? [null, null, true];
  }
  /** Only for a counter's lane. */
  counterValues(i: number): { least: number; most: number; last: number } {
    return {
      least: this.float(i, 1),
      most: this.float(i, 2),
      last: this.data.getFloat64(i * RECORD_BYTES + 16, true),
    };
  }
}

export interface TileRequest {
  view: Span;
  width: number;
  lanes: (readonly [row: number, lane: number])[];
  pattern: Patch;
}

export class Tiles {
  private readonly cache = new Map<string, LaneTile>();
  private readonly control = new AbortController();
  private wanted?: TileRequest;
  private fetching = false;
  error?: Error;

  constructor(
    /** The path and version of the capture. */
    private readonly capture: Patch,
    private readonly onChange: () => void,
  ) {}

  get(row: number, lane: number): LaneTile | undefined {
    return this.cache.get(`${row}:${lane}`);
  }

  /** Whether every lane of the last `load` has arrived. */
  get complete(): boolean {
    return !!this.wanted && this.missing(this.wanted).length === 0;
  }

  /** Fetches the missing lanes. Calls during a fetch are merged, and only the latest is served. */
  load(wanted: TileRequest): void {
    this.wanted = wanted;
    if (this.fetching || this.error || wanted.width <= 0) return;
    const lanes = this.missing(wanted).slice(0, MAX_LANES);
    if (lanes.length === 0) return;
    this.fetching = true;
    void this.fetch({ ...wanted, lanes })
      .catch((error: Error) => (this.error = error))
      .then(() => {
        this.fetching = false;
        if (this.control.signal.aborted) return;
        this.onChange();
        if (this.wanted) this.load(this.wanted);
      });
  }

  retry(): void {
    this.error = undefined;
    this.onChange();
  }

  close(): void {
    this.control.abort();
  }

  private missing({ view, width, lanes, pattern }: TileRequest): TileRequest["lanes"] {
    const patternKey = JSON.stringify(pattern);
    return lanes.filter(([row, lane]) => {
      const batch = this.get(row, lane)?.batch;
      if (!batch || batch.pattern !== patternKey) return true;
      const sharp = Math.abs((batch.psPerScreenPixel * width) / lengthOf(view) - 1) < 0.02;
      return !sharp || batch.window.start > view.start || batch.window.end < view.end;
    });
  }

  private async fetch({ view, width, lanes, pattern }: TileRequest): Promise<void> {
    const margin = lengthOf(view) * MARGIN;
    const window = { start: Math.floor(view.start - margin), end: Math.ceil(view.end + margin) };
    const pixels = Math.min(MAX_PIXELS, Math.ceil(width * (1 + 2 * MARGIN)));
    const ranges = [...groupBy(lanes, ([row]) => row)].flatMap(([row, own]) =>
      listOf(formatIdRanges(own.map(([, lane]) => lane))).map((range) => `${row}:${range}`),
    );
    const route = routeOf("timeline/tile", {
      ...this.capture,
      start_ps: window.start,
      end_ps: window.end,
      pixels,
      lanes: ranges.join(","),
      ...pattern,
    });
    const bytes = await (await request(route, { signal: this.control.signal })).arrayBuffer();

    let at = 4 + new DataView(bytes).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(bytes.slice(4, at))) as Header;
    const batch = {
      window,
      psPerPixel: lengthOf(window) / pixels,
      psPerScreenPixel: lengthOf(view) / width,
      pattern: JSON.stringify(pattern),
      labels: header.labels,
    };
    for (const { row, lane, records, least, most } of header.lanes) {
      const data = new DataView(bytes.slice(at, (at += records * RECORD_BYTES)));
      this.cache.delete(`${row}:${lane}`);
      this.cache.set(`${row}:${lane}`, new LaneTile(batch, data, least, most));
    }
    for (const key of [...this.cache.keys()].slice(0, -MAX_CACHED)) this.cache.delete(key);
  }
}
