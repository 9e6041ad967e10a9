// Names for hosts, groups and rows in the address. Their numbers change when a host's file arrives.

import type { Timeline } from "./types";

/** The FNV-1a hash of the parts, after a letter that tells what it is of. */
function keyOf(letter: string, parts: readonly unknown[]): string {
  let hash = 0x811c9dc5;
  for (const character of JSON.stringify(parts))
    hash = Math.imul(hash ^ (character.codePointAt(0) ?? 0), 0x01000193);
  return letter + (hash >>> 0).toString(36);
}

class Keys {
  private readonly ids = new Map<string, number>();
  private readonly rows: string[];

  constructor(private readonly timeline: Timeline) {
    this.rows = timeline.rows.map(({ host, group, name, kind }, id) => {
      // Threads can share a name.
      let key = keyOf("r", [timeline.hosts[host]?.host, group, name, kind]);
      while (this.ids.has(key)) key = keyOf("r", [key]);
      this.ids.set(key, id);
      return key;
    });
  }

  host = (host: number) => keyOf("h", [this.timeline.hosts[host]?.host]);
  row = (id: number) => this.rows[id] ?? "";
  /** -1 if the row is no longer there. */
  idOf = (key: string) => this.ids.get(key) ?? -1;

  groupOf(id: number): string {
    const { host = 0, group } = this.timeline.rows[id] ?? {};
    return keyOf("g", [this.timeline.hosts[host]?.host, group]);
  }

  /** These two convert a set of rows, such as "1-4,7". */
  fromIds = (text: string) => text.replace(/\d+/g, (id) => this.row(Number(id)));
  toIds = (text: string) => text.replace(/r\w+/g, (key) => String(this.idOf(key)));
}

const known = new WeakMap<Timeline, Keys>();

export function keysOf(timeline: Timeline): Keys {
  const keys = known.get(timeline) ?? new Keys(timeline);
  known.set(timeline, keys);
  return keys;
}
