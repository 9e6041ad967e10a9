import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useDelayed } from "../base/hooks";
import { setParams, useParams } from "../routing/route";
import type { Span, Timeline } from "./types";
import { keepWithin, parseSpan, spanText, wholeOf } from "./view";

const SETTLE_MS = 120;

/** The visible time and the scroll position. The address gets them once they stop changing. */
export function useView(timeline: Timeline) {
  const params = useParams();
  const whole = useMemo(() => wholeOf(timeline.end_ps), [timeline]);
  const fromAddress = () => ({
    view: keepWithin(parseSpan(params.view) ?? whole, whole),
    scrollTop: Number(params.y) || 0,
  });
  const [state, setState] = useState(fromAddress);
  const written = useRef(`${params.view} ${params.y}`);

  useEffect(() => {
    if (written.current !== `${params.view} ${params.y}`) setState(fromAddress());
    written.current = `${params.view} ${params.y}`;
  }, [params.view, params.y]);
  const writeAddress = () => {
    const view = spanText(state.view) === spanText(whole) ? undefined : spanText(state.view);
    const y = Math.round(state.scrollTop) || undefined;
    written.current = `${view} ${y}`;
    setParams({ view, y });
  };
  useDelayed(writeAddress, SETTLE_MS, [state]);

  return {
    ...state,
    whole,
    changeView: (change: (view: Span) => Span) =>
      setState((old) => ({ ...old, view: keepWithin(change(old.view), whole) })),
    scrollTo: (scrollTop: number) => setState((old) => ({ ...old, scrollTop })),
  };
}
