import { request, type RequestOptions } from "../api/client";
import type { Answer } from "../api/types";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** SQLite's integers have 64 bits. Those that JSON.parse would round are kept as text. */
export async function getWithBigIntegers(route: string, options: RequestOptions): Promise<Answer> {
  const json = await (await request(route, options)).text();
  const quote = (token: string) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
  return JSON.parse(/\d{16}/.test(json) ? json.replace(STRING_OR_NUMBER, quote) : json) as Answer;
}
