// The whole view is kept in the address, after "#/", so that a link restores it behind any proxy.

import { Store } from "../base/store";
import { fromXprofAddress } from "./xprof";

export type Params = Readonly<Record<string, string | undefined>>;
/** Changes to parameters. Null removes one. A list repeats one. */
export type Patch = Readonly<
  Record<string, string | number | readonly string[] | null | undefined>
>;

export interface Route {
  page: string;
  /** The last value of each parameter. */
  params: Params;
  /** All values of each parameter. */
  repeated: Readonly<Record<string, readonly string[] | undefined>>;
}

/** These parameters are kept when the user goes to another page. */
const KEPT_PARAMS = ["path", "under", "op", "program", "program_id", "scope", "line"];

const current = new Store<Route>({ page: "", params: {}, repeated: {} });

export const useRoute = () => current.use();
export const useParams = () => current.use().params;
export const useRepeated = () => current.use().repeated;

export function queryString(patch: Patch): string {
  return Object.entries(patch)
    .flatMap(([name, value]) => [value].flat().map((one) => [name, one] as const))
    .filter(([, value]) => value != null && value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`)
    .join("&")
    .replace(/%2F|%2C|%3A/g, decodeURIComponent);
}

function hashOf(page: string, patch: Patch): string {
  const query = queryString(patch);
  return `#/${page}${query && "?"}${query}`;
}

function parse(hash: string): Route {
  const [, page = "", query = ""] = /^#\/?([^?]*)\??(.*)$/.exec(hash) ?? [];
  const search = new URLSearchParams(query);
  const repeated = Object.fromEntries([...search].map(([name]) => [name, search.getAll(name)]));
  return { page, params: Object.fromEntries(search), repeated };
}

/** Splits a parameter that holds a list, such as "1,4". */
export const listOf = (text = "") => text.split(",").filter(Boolean);

export function pick(params: Params, names: readonly string[]): Params {
  return Object.fromEntries(names.map((name) => [name, params[name]]));
}

/** Links to another page, keeping the capture and the chosen op. */
export function linkTo(page: string, patch: Patch = {}): string {
  return hashOf(page, { ...pick(current.value.params, KEPT_PARAMS), ...patch });
}

/** Links to a page of another capture. */
export function linkToCapture(page: string, path: string): string {
  return hashOf(page, { path, under: current.value.params.under });
}

/** Links to the current page, with some parameters changed. */
export function linkHere(patch: Patch): string {
  return hashOf(current.value.page, { ...current.value.repeated, ...patch });
}

export function go(hash: string, { replace = false, search = location.search } = {}): void {
  try {
    history[replace ? "replaceState" : "pushState"](null, "", location.pathname + search + hash);
  } catch {
    // A sandboxed frame has no history, and the page works without it.
  }
  current.set(parse(hash));
}

/** Changes parameters without adding an entry to the browser's history. */
export function setParams(patch: Patch): void {
  go(linkHere(patch), { replace: true });
}

export function startRouting(): void {
  const search = new URLSearchParams(location.search);
  const { page, params } = fromXprofAddress(search);
  const opening = parse(location.hash.length > 2 ? location.hash : hashOf(page, params));
  // Drop the token from the address, except in a frame, where its cookie may be blocked.
  const keep = window.top !== window ? queryString({ token: search.get("token") }) : "";
  go(hashOf(opening.page, opening.repeated), { replace: true, search: keep && `?${keep}` });

  addEventListener("hashchange", () => current.set(parse(location.hash)));
  addEventListener("popstate", () => current.set(parse(location.hash)));
  addEventListener("click", (event) => {
    const target = event.target instanceof Element && event.target.closest('a[href^="#/"]');
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(target.getAttribute("href") ?? "");
  });
}
