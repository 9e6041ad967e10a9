// Lays the timeline out as horizontal bands: one for each host's heading, group's heading and row.

import { groupBy, highestFirst } from "../base/collections";
import { listOf, type Params } from "../routing/route";
import { keysOf } from "./keys";
import type { Timeline, TimelineRow } from "./types";

export const LANE_HEIGHT = 19;
const COUNTER_HEIGHT = 40;
const PADDING = 3;

export interface Band {
  key: string;
  host: number;
  level: "host" | "group" | "row";
  title: string;
  /** The rows that the band shows, or hides while it is collapsed. */
  members: number[];
  /** The row that is drawn in it, if any. */
  row?: number;
  lanes: number;
  laneHeight: number;
  /** Undefined if it cannot be collapsed. */
  open?: boolean;
  pinned: boolean;
  top: number;
  height: number;
}

export interface BandLayout {
  pinned: Band[];
  scrolling: Band[];
  pinnedHeight: number;
  scrollingHeight: number;
}

export const laneTop = (band: Band, lane: number) =>
  band.top + PADDING + Math.min(lane, band.lanes - 1) * band.laneHeight;

/** Some recorders give a stream or a thread only a number. */
export function titleOfRow({ name, kind }: TimelineRow): string {
  return name === null
    ? "(unnamed)"
    : /^-?\d+$/.test(name) && kind !== "other"
      ? `${kind} ${name}`
      : name;
}

const isWork = (row?: TimelineRow) => row?.kind === "ops" || row?.kind === "stream";

function opensByDefault(row: TimelineRow): boolean {
  if (row.kind === "thread") return row.lanes <= (row.drives ? 24 : row.events > 200 ? 8 : 1);
  return row.lanes <= (row.kind === "scopes" || row.kind === "ops" ? 8 : 2);
}

/** A collapsed row shows only the outermost of nested spans, and squeezes parallel ones. */
function shapeOf(row: TimelineRow | undefined, open: boolean) {
  if (!row) return { lanes: 0, laneHeight: 0, height: LANE_HEIGHT + 2 * PADDING + 1 };
  const nests = row.kind === "thread" || row.kind === "scopes";
  const lanes = open ? row.lanes : nests ? 1 : Math.min(row.lanes, LANE_HEIGHT);
  const laneHeight =
    row.kind === "counter" ? COUNTER_HEIGHT : open ? LANE_HEIGHT : LANE_HEIGHT / lanes;
  return { lanes, laneHeight, height: Math.round(lanes * laneHeight) + 2 * PADDING };
}

/** The row that a collapsed group shows: its busiest row of device work, or its first thread. */
export function summaryRowOf({ rows }: Timeline, members: number[]): number | undefined {
  const work = members.filter((id) => isWork(rows[id]));
  const ops = work.filter((id) => rows[id]?.kind === "ops");
  const [busiest] = highestFirst(ops.length > 0 ? ops : work, (id) => rows[id]?.events ?? 0);
  return busiest ?? members.find((id) => rows[id]?.kind === "thread");
}

function stack(bands: Band[]): number {
  return bands.reduce((top, band) => (band.top = top) + band.height, 0);
}

/** Pinned rows get at most `pinRoom`. One that does not fit is collapsed, or else stays in place. */
export function layOutBands(timeline: Timeline, params: Params, pinRoom = Infinity): BandLayout {
  const { rows, hosts } = timeline;
  const keys = keysOf(timeline);
  const [opened, closed] = [new Set(listOf(params.open)), new Set(listOf(params.closed))];
  const isOpen = (key: string, byDefault: boolean) =>
    opened.has(key) || (byDefault && !closed.has(key));
  const wanted = listOf(params.pin)
    .map(keys.idOf)
    .filter((id) => rows[id]);
  const leastHeight = (id: number) => shapeOf(rows[id], false).height;
  let spare = pinRoom;
  const pins = wanted.filter((id) => leastHeight(id) <= spare && (spare -= leastHeight(id)) >= 0);

  const rowBand = (id: number, pinned: boolean): Band[] => {
    const row = rows[id];
    if (!row || pins.includes(id) !== pinned) return [];
    const growth = pinned ? shapeOf(row, true).height - leastHeight(id) : 0;
    const open = isOpen(keys.row(id), opensByDefault(row)) && growth <= spare;
    if (open) spare -= growth;
    const place = pinned ? [hosts.length > 1 && hosts[row.host]?.host, row.group] : [];
    const title = [...place, titleOfRow(row)].filter(Boolean).join(" · ");
    return [
      {
        key: keys.row(id),
        host: row.host,
        level: "row",
        title,
        members: [id],
        row: id,
        open: row.lanes > 1 ? open : undefined,
        pinned,
        top: 0,
        ...shapeOf(row, open),
      },
    ];
  };
  type Section = Pick<Band, "level" | "key" | "title" | "members">;
  const section = (heading: Section, byDefault: boolean, inside: () => Band[]): Band[] => {
    const open = isOpen(heading.key, byDefault);
    const row = open ? undefined : summaryRowOf(timeline, heading.members);
    const band = {
      ...heading,
      host: rows[heading.members[0] ?? -1]?.host ?? 0,
      row,
      open,
      pinned: false,
      top: 0,
      ...shapeOf(rows[row ?? -1], false),
    };
    return open ? [{ ...band, members: [] }, ...inside()] : [band];
  };
  // With many devices or hosts only the first starts open, so that the others fit on screen.
  const devices = new Set(rows.filter(isWork).map(({ host, group }) => `${host} ${group}`)).size;
  const groupsOf = (members: number[]): Band[] => {
    const leading = members[0] === 0 ? summaryRowOf(timeline, members) : undefined;
    return [...groupBy(members, (id) => rows[id]?.group ?? "")].flatMap(([name, ids]) => {
      const inside = () => ids.flatMap((id) => rowBand(id, false));
      const isDevice = ids.some((id) => isWork(rows[id]));
      const isCounters = rows[ids[0] ?? -1]?.kind === "counter";
      const byDefault = isDevice
        ? devices <= 2 || ids.includes(leading ?? -1)
        : hosts.length === 1 && (!isCounters || ids.length <= 2);
      const heading: Section = {
        level: "group",
        key: keys.groupOf(ids[0] ?? -1),
        title: name,
        members: ids,
      };
      return name ? section(heading, byDefault, inside) : inside();
    });
  };

  const byHost = groupBy([...rows.keys()], (id) => rows[id]?.host ?? 0);
  const scrolling = [...byHost].flatMap(([host, members]) => {
    if (hosts.length === 1) return groupsOf(members);
    const title = hosts[host]?.host ?? "";
    const heading: Section = { level: "host", key: keys.host(host), title, members };
    return section(heading, hosts.length <= 4 || host === 0, () => groupsOf(members));
  });
  const pinned = pins.flatMap((id) => rowBand(id, true));
  return { pinned, scrolling, pinnedHeight: stack(pinned), scrollingHeight: stack(scrolling) };
}

export function setOpen(params: Params, keys: string[], open: boolean): Params {
  const without = (text?: string) => listOf(text).filter((key) => !keys.includes(key));
  return {
    open: [...without(params.open), ...(open ? keys : [])].join(","),
    closed: [...without(params.closed), ...(open ? [] : keys)].join(","),
  };
}

/** The keys of the host, group and row that must be open for a lane to show. */
export function ancestorKeys(timeline: Timeline, id: number, lane: number): string[] {
  const keys = keysOf(timeline);
  const host = keys.host(timeline.rows[id]?.host ?? 0);
  return [host, keys.groupOf(id), ...(lane > 0 ? [keys.row(id)] : [])];
}
