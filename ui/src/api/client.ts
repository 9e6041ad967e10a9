import { type Patch, queryString } from "../routing/route";

interface Snapshot {
  path: string;
  answers: [route: string, answer: unknown][];
}

const embedded = document.getElementById("snapshot")?.textContent;
/** The answers embedded in an exported HTML file, or null if there is a server. */
export const snapshot = embedded ? (JSON.parse(embedded) as Snapshot) : null;

const token = new URLSearchParams(location.search).get("token");
export const hasToken = !!token;
const base = location.pathname.replace(/\/?(index\.html)?$/, "/");

export class ApiError extends Error {
  constructor(
    message: string,
    /** Zero if the server could not be reached. */
    readonly status: number,
  ) {
    super(message);
  }
}

export interface RequestOptions {
  signal?: AbortSignal;
  /** Called while the server works, with the share of the capture that it has read. */
  onProgress?: (fractionRead: number | null) => void;
  method?: "GET" | "POST";
}

export function assetAddress(name: string): string {
  return base + name + (token ? `?${queryString({ token })}` : "");
}

/** Joins a route and its parameters, as in "ops?path=logs&by=scope". */
export function routeOf(name: string, patch: Patch = {}): string {
  const query = queryString(snapshot ? { ...patch, path: null, top: null } : patch);
  return query ? `${name}?${query}` : name;
}

/** Servers and proxies refuse an address that is much longer. */
const LONGEST_ROUTE = 4000;

export async function request(route: string, options: RequestOptions = {}): Promise<Response> {
  const headers = { Prefer: "respond-async", ...(token && { "X-Stepscope-Token": token }) };
  const [name, query] = route.split("?");
  const inBody = !options.method && route.length > LONGEST_ROUTE;
  const init = inBody
    ? { method: "POST", headers: { ...headers, "X-HTTP-Method-Override": "GET" }, body: query }
    : { method: options.method, headers };
  for (;;) {
    const response = await fetch(`${base}api/${inBody ? name : route}`, {
      ...init,
      signal: options.signal,
    }).catch(() => {
      throw new ApiError("The server does not answer.", 0);
    });
    if (response.status === 200) return response;
    const body = (await response.json().catch(() => ({}))) as {
      error?: string;
      fraction_read?: number | null;
    };
    if (response.status !== 202) {
      throw new ApiError(body.error ?? `The server answered ${response.status}.`, response.status);
    }
    options.onProgress?.(body.fraction_read ?? null);
  }
}

/** An exported file holds its large answers as gzip in base 64. */
function unpack(packed: string): Response {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

export async function getJson<T>(route: string, options: RequestOptions = {}): Promise<T> {
  if (!snapshot) return (await request(route, options)).json() as Promise<T>;
  const answer = snapshot.answers.find(([name]) => name === route)?.[1] ?? {
    error: "This view is not in the exported file. Open the capture with `stepscope serve`.",
  };
  if (typeof answer === "string") return unpack(answer).json() as Promise<T>;
  if (typeof answer === "object" && "error" in answer)
    throw new ApiError(String(answer.error), 404);
  return answer as T;
}
