// Writes sets of rows or lanes compactly, as in "1-4,7", for the address and for requests.

import { groupBy } from "../base/collections";
import { listOf } from "../routing/route";

export function formatIdRanges(ids: number[]): string {
  const sorted = [...new Set(ids)].sort((a, b) => a - b);
  return [...groupBy(sorted, (id, i) => id - i).values()]
    .map((range) => (range.length > 1 ? `${range[0]}-${range.at(-1)}` : range[0]))
    .join(",");
}

export function inIdRanges(id: number, text: string): boolean {
  return listOf(text).some((range) => {
    const [first = NaN, last = first] = range.split("-").map(Number);
    return id >= first && id <= last;
  });
}
