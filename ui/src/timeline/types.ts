import type { Caveat, Row, TableSpec } from "../api/types";

/** Picoseconds on the shared clock. */
export interface Span {
  start: number;
  end: number;
}

export interface TimelineRow {
  host: number;
  group: string | null;
  name: string | null;
  kind: string;
  recorded: boolean;
  drives: boolean;
  events: number;
  lanes: number;
  counts_bytes: boolean;
}

export interface Timeline {
  version: number;
  end_ps: number;
  hosts: { host: string; start_ps: number; end_ps: number; clock_correction_ms: number | null }[];
  rows: TimelineRow[];
  totals_tables: TableSpec[];
  caveats: Caveat[];
}

export interface EventRef {
  row: number;
  event: number;
  lane: number;
  name: string | null;
  start_ps: number;
  duration_ps: number;
}

export interface Flow {
  from: EventRef;
  to: EventRef;
}

export interface EventDetails {
  place: EventRef;
  parent: EventRef | null;
  recorded_name: string | null;
  activity: string | null;
  path: string | null;
  op: Row | null;
  step: { kind: string | null; step: number; phase: string; gap_ps: number | null } | null;
  arguments: { name: string | null; json: string }[];
  flows: Flow[];
  flow_count: number;
}

export interface SearchResult {
  place: EventRef | null;
  rank: number;
  total: number;
  density: number[];
}

/** One event's part of the critical path. */
export interface Segment extends Span {
  row: number;
  name: string;
  side: string;
}

export const spanOf = (place: EventRef): Span => ({
  start: place.start_ps,
  end: place.start_ps + place.duration_ps,
});
