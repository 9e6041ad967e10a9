// The whole view lives in the address, after "#/", so that any link restores it under any prefix.

import { Store } from "./store";
import { fromXprofAddress } from "./xprof";

export type Params = Readonly<Record<string, string | undefined>>;
/** A list repeats its parameter, which only a route of the server takes. */
export type Patch = Readonly<
  Record<string, string | number | readonly string[] | null | undefined>
>;

export interface Route {
  page: string;
  params: Params;
}

/** These follow the user from page to page. */
const STICKY = ["path", "under", "op", "program", "program_id", "scope"];

const current = new Store<Route>({ page: "", params: {} });

export const useRoute = () => current.use();
export const useParams = () => current.use().params;

export function queryOf(patch: Patch): string {
  return Object.entries(patch)
    .flatMap(([name, value]) => [value].flat().map((one) => [name, one] as const))
    .filter(([, value]) => value != null && value !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`)
    .join("&")
    .replace(/%2F|%2C|%3A/g, decodeURIComponent);
}

function hashOf(page: string, patch: Patch): string {
  const query = queryOf(patch);
  return `#/${page}${query && "?"}${query}`;
}

function parse(hash: string): Route {
  const [, page = "", query = ""] = /^#\/?([^?]*)\??(.*)$/.exec(hash) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function pick(params: Params, names: readonly string[]): Params {
  return Object.fromEntries(names.map((name) => [name, params[name]]));
}

/** To another page, on the same capture and op. */
export function linkTo(page: string, patch: Patch = {}): string {
  return hashOf(page, { ...pick(current.value.params, STICKY), ...patch });
}

/** To another capture. */
export function linkToCapture(page: string, path: string): string {
  return hashOf(page, { path, under: current.value.params.under });
}

/** To this view, with changes. */
export function linkHere(patch: Patch): string {
  return hashOf(current.value.page, { ...current.value.params, ...patch });
}

export function go(hash: string, { replace = false, search = location.search } = {}): void {
  try {
    history[replace ? "replaceState" : "pushState"](null, "", location.pathname + search + hash);
  } catch {
    // A sandboxed frame has no history, and the page works without it.
  }
  current.set(parse(hash));
}

/** A small change, which the Back button skips. */
export function setParams(patch: Patch): void {
  go(linkHere(patch), { replace: true });
}

export function startRouting(): void {
  const search = new URLSearchParams(location.search);
  const opening = location.hash.length > 2 ? parse(location.hash) : fromXprofAddress(search);
  // The token stays only in a frame, where the cookie that replaces it may be blocked.
  const keep = window.top !== window ? queryOf({ token: search.get("token") }) : "";
  go(hashOf(opening.page, opening.params), { replace: true, search: keep && `?${keep}` });

  addEventListener("hashchange", () => current.set(parse(location.hash)));
  addEventListener("popstate", () => current.set(parse(location.hash)));
  addEventListener("click", (event) => {
    const target = event.target instanceof Element && event.target.closest('a[href^="#/"]');
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(target.getAttribute("href") ?? "");
  });
}
