import { useEffect, useRef } from "preact/hooks";
import { useKeys, useLatest, useWindowEvent } from "../base/hooks";

const TAP_SECONDS = 0.1;

/** Keys are known by their position, so that they work the same on every keyboard layout. */
const keyOf = (event: KeyboardEvent) => /^Key([WASD])$/.exec(event.code)?.[1]?.toLowerCase();

/** Calls `act` once for a tap of W, A, S or D, and then in every frame while the key is down. */
export function useHeldKeys(act: (key: string, seconds: number) => void): void {
  const latest = useLatest(act);
  const handledUntil = useRef(new Map<string, number>()).current;
  const frame = useRef(0);

  const repeat = (now: number) => {
    for (const [key, until] of handledUntil) {
      if (now <= until) continue;
      latest.current(key, Math.min(TAP_SECONDS, (now - until) / 1000));
      handledUntil.set(key, now);
    }
    frame.current = handledUntil.size > 0 ? requestAnimationFrame(repeat) : 0;
  };
  useKeys((event) => {
    const key = keyOf(event);
    if (key && !handledUntil.has(key)) {
      handledUntil.set(key, performance.now() + TAP_SECONDS * 1000);
      act(key, TAP_SECONDS);
      frame.current ||= requestAnimationFrame(repeat);
    }
    return !!key;
  });
  useWindowEvent("keyup", (event) => handledUntil.delete(keyOf(event) ?? ""));
  useWindowEvent("blur", () => handledUntil.clear());
  useEffect(() => () => handledUntil.clear(), []);
}
