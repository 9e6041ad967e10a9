import { type Asking, request } from "../lib/api";
import type { Answer } from "../lib/types";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** SQLite's integers have 64 bits. Those that JSON.parse would round are kept as text. */
export async function getExactly(route: string, asking: Asking): Promise<Answer> {
  const json = await (await request(route, asking)).text();
  const quote = (token: string) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
  return JSON.parse(/\d{16}/.test(json) ? json.replace(STRING_OR_NUMBER, quote) : json) as Answer;
}
