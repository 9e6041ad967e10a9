import { useEffect, useState } from "preact/hooks";
import { type Patch, useParams } from "../routing/route";
import { getJson, type RequestOptions, routeOf } from "./client";
import type { Answer } from "./types";

export interface Query<T> {
  /** While `loading`, this is still the answer of the previous route, if there was one. */
  data?: T;
  error?: Error;
  loading: boolean;
  fractionRead?: number | null;
  retry: () => void;
}

interface Outcome<T> {
  route: string | null;
  data?: T;
  error?: Error;
}

/** Fetches the route whenever it changes, and every `refreshMs` if that is given. */
export function useQuery<T>(
  route: string | null,
  refreshMs?: number,
  load: (route: string, options: RequestOptions) => Promise<T> = getJson,
): Query<T> {
  const [outcome, setOutcome] = useState<Outcome<T>>({ route: null });
  const [fractionRead, setFractionRead] = useState<number | null>();
  const [attempt, setAttempt] = useState(0);

  useEffect(() => {
    if (route === null) return setOutcome({ route });
    const control = new AbortController();
    let timer: number | undefined;
    const settle = (next: Outcome<T>) => {
      if (control.signal.aborted) return;
      setOutcome(next);
      setFractionRead(undefined);
      if (refreshMs) timer = setTimeout(refresh, refreshMs);
    };
    const ask = () =>
      void load(route, { signal: control.signal, onProgress: setFractionRead }).then(
        (data) => settle({ route, data }),
        (error: Error) => settle({ route, error }),
      );
    const refresh = () => {
      if (document.hidden) timer = setTimeout(refresh, refreshMs);
      else ask();
    };
    ask();
    return () => {
      control.abort();
      clearTimeout(timer);
    };
  }, [route, attempt, refreshMs]);

  const loading = route !== null && outcome.route !== route;
  return {
    data: route === null ? undefined : outcome.data,
    error: loading || route === null ? undefined : outcome.error,
    loading,
    fractionRead,
    retry: () => {
      setOutcome({ route: null });
      setAttempt(attempt + 1);
    },
  };
}

/** Fetches several routes, and gives their answers once all have arrived. */
export function useAnswers(routes: readonly string[], refreshMs?: number): Query<Answer[]> {
  return useQuery(routes.length === 0 ? null : routes.join(" "), refreshMs, (_, options) =>
    Promise.all(routes.map((route) => getJson<Answer>(route, options))),
  );
}

/** Fetches an analysis of the capture that the address names. */
export function useAnalysis(name: string | null, options: Patch = {}): Query<Answer> {
  const { path } = useParams();
  return useQuery(name === null ? null : routeOf(name, { path, ...options }));
}
