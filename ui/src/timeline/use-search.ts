import { useEffect, useRef, useState } from "preact/hooks";
import { getJson, routeOf } from "../api/client";
import { useLatest } from "../base/hooks";
import { OP_PARAMS } from "../routing/chosen-op";
import { type Patch, pick, useParams } from "../routing/route";
import { keysOf } from "./keys";
import type { EventRef, SearchResult, Span, Timeline } from "./types";

const TYPING_MS = 150;

/** Looks for the typed text or, without any, for the chosen op. */
export function useSearch(timeline: Timeline, view: Span, reveal: (place: EventRef) => void) {
  const params = useParams();
  const pattern: Patch = params.find
    ? { text: params.find }
    : params.op
      ? pick(params, OP_PARAMS)
      : {};
  const key = JSON.stringify(pattern);
  const active = key !== "{}";
  const [outcome, setOutcome] = useState<{ key: string; found?: SearchResult; error?: Error }>({
    key: "",
  });
  const latest = useLatest({ key, reveal, view, params });
  // Searches run one at a time, so that each starts from the previous match.
  const queue = useRef(Promise.resolve());
  const cursor = useRef<string>();

  const search = (direction: "next" | "previous", moves: boolean) => {
    const run = async () => {
      if (latest.current.key !== key) return;
      const [row, event] =
        (moves &&
          (cursor.current ?? keysOf(timeline).toIds(latest.current.params.event ?? "")).split(
            ":",
          )) ||
        [];
      const from_ps = Math.round(latest.current.view.start);
      const found = await getJson<SearchResult>(
        routeOf("timeline/search", {
          path: params.path,
          ...pattern,
          direction,
          row,
          event,
          from_ps,
        }),
      );
      if (latest.current.key !== key) return;
      setOutcome({ key, found: moves ? found : { ...found, place: null } });
      if (!moves || !found.place) return;
      cursor.current = `${found.place.row}:${found.place.event}`;
      latest.current.reveal(found.place);
    };
    queue.current = queue.current.then(run).catch((error: Error) => setOutcome({ key, error }));
  };
  useEffect(() => {
    cursor.current = undefined;
  }, [params.event]);

  // Jump to the first match if the link names an op and no view.
  const arriving = useRef(!params.find && !params.view && !params.event && !params.range);
  useEffect(() => {
    const moves = arriving.current;
    arriving.current = false;
    if (!active) return;
    const timer = setTimeout(() => search("next", moves), moves ? 0 : TYPING_MS);
    return () => clearTimeout(timer);
  }, [key]);

  const current = active && outcome.key === key ? outcome : undefined;
  return {
    pattern,
    found: current?.found,
    error: current?.error,
    step: (backward: boolean) => active && search(backward ? "previous" : "next", true),
  };
}
