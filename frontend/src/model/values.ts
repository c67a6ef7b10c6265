/** Plain values, as JSON holds them. */

export const isRecord = (value: unknown): value is object => value instanceof Object && !Array.isArray(value);

/** What a record holds under a user's name, which may be `constructor`. */
export function entryOf<T>(record: Record<string, T>, name: string): T | undefined {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

/** Equal for equal values, whatever the order of their keys. */
export function keyOf(value: unknown): string {
  const sorted = (_: string, part: unknown) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part;
  return JSON.stringify(value, sorted);
}

export const same = (a: unknown, b: unknown) => keyOf(a) === keyOf(b);
