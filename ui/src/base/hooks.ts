import { type Inputs, useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

/** Measures the element that gets the ref. Its size is zero until it is laid out. */
export function useSize<E extends HTMLElement = HTMLDivElement>() {
  const ref = useRef<E>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    const measure = () => setSize({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return { ref, ...size };
}

/** Scrolls once to the row that is marked as current, in the element that gets the ref. */
export function useScrollToCurrentRow(wanted: boolean) {
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const row = wanted ? ref.current?.querySelector("tr[aria-current]") : null;
    if (row && row.getBoundingClientRect().bottom > innerHeight)
      row.scrollIntoView({ block: "center" });
  }, []);
  return ref;
}

/** Lets the arrow keys scroll the element, but takes no focus from a notebook around the viewer. */
export function focusForScrolling(element: HTMLElement | null): void {
  if (document.hasFocus()) element?.focus({ preventScroll: true });
}

/** Gives the newest value to listeners and timers, which outlive the render that made them. */
export function useLatest<T>(value: T): { readonly current: T } {
  const ref = useRef(value);
  ref.current = value;
  return ref;
}

/** Calls `act` once the inputs have stayed the same for `ms`. */
export function useDelayed(act: () => void, ms: number, inputs: Inputs): void {
  useEffect(() => {
    const timer = setTimeout(act, ms);
    return () => clearTimeout(timer);
  }, inputs);
}

export function useWindowEvent<Type extends keyof WindowEventMap>(
  type: Type,
  handle: (event: WindowEventMap[Type]) => void,
): void {
  const latest = useLatest(handle);
  useEffect(() => {
    const listener = (event: WindowEventMap[Type]) => latest.current(event);
    addEventListener(type, listener);
    return () => removeEventListener(type, listener);
  }, []);
}

/** Handles keys pressed outside any field. The handler returns true if it used the key. */
export function useKeys(handle: (event: KeyboardEvent) => boolean): void {
  useWindowEvent("keydown", (event) => {
    const target = event.target instanceof Element ? event.target : null;
    const typing = target?.closest("input:not([type=checkbox]), textarea, select, dialog");
    if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (handle(event)) event.preventDefault();
  });
}
