import { useEffect, useRef } from "preact/hooks";
import { useKeys, useLatest } from "../lib/hooks";

const TAP_SECONDS = 0.1;

/** By position, so that they are under the same fingers on every keyboard. */
const keyOf = (event: KeyboardEvent) => /^Key([WASD])$/.exec(event.code)?.[1]?.toLowerCase();

/** Calls `act` once for a tap of W, A, S or D, and then in every frame while the key is down. */
export function useHeldKeys(act: (key: string, seconds: number) => void): void {
  const latest = useLatest(act);
  const servedUntil = useRef(new Map<string, number>()).current;
  const frame = useRef(0);

  const repeat = (now: number) => {
    for (const [key, until] of servedUntil) {
      if (now <= until) continue;
      latest.current(key, Math.min(TAP_SECONDS, (now - until) / 1000));
      servedUntil.set(key, now);
    }
    frame.current = servedUntil.size > 0 ? requestAnimationFrame(repeat) : 0;
  };
  useKeys((event) => {
    const key = keyOf(event);
    if (key && !servedUntil.has(key)) {
      servedUntil.set(key, performance.now() + TAP_SECONDS * 1000);
      act(key, TAP_SECONDS);
      frame.current ||= requestAnimationFrame(repeat);
    }
    return !!key;
  });
  useEffect(() => {
    const release = (event: KeyboardEvent) => servedUntil.delete(keyOf(event) ?? "");
    const releaseAll = () => servedUntil.clear();
    addEventListener("keyup", release);
    addEventListener("blur", releaseAll);
    return () => {
      removeEventListener("keyup", release);
      removeEventListener("blur", releaseAll);
      releaseAll();
    };
  }, []);
}
