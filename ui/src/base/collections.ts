export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** Zero for no values. `Math.max(...values)` would overflow the stack on a long list. */
export function maxOf(values: readonly number[]): number {
  return values.length === 0 ? 0 : values.reduce((a, b) => Math.max(a, b));
}

export const minOf = (values: readonly number[]) => -maxOf(values.map((value) => -value)) || 0;

export const clamp = (value: number, low: number, high: number) =>
  Math.max(low, Math.min(high, value));

/** The first item with the highest score. There must be at least one item. */
export function maxBy<T>(items: readonly T[], score: (item: T) => number): T {
  return items.reduce((a, b) => (score(b) > score(a) ? b : a));
}

export function highestFirst<T>(items: Iterable<T>, score: (item: T) => number): T[] {
  return [...items].sort((a, b) => score(b) - score(a));
}

export function groupBy<T, K>(items: readonly T[], keyOf: (item: T, i: number) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  items.forEach((item, i) => {
    const key = keyOf(item, i);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  });
  return groups;
}

/** Removes the item if the list has it, and otherwise adds it. */
export function toggleItem<T>(items: readonly T[], item: T): T[] {
  return items.includes(item) ? items.filter((other) => other !== item) : [...items, item];
}
