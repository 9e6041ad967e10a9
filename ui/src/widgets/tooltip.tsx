import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Store } from "../base/store";

export type TipLine = readonly [label: string, value: string, color?: string];

export interface Tip {
  title: string;
  /** Those that are false are left out. */
  lines?: readonly (TipLine | false)[];
  note?: ComponentChildren;
}

const shown = new Store<(Tip & { x: number; y: number }) | null>(null);

export function showTip(event: Pick<MouseEvent, "clientX" | "clientY">, tip: Tip): void {
  shown.set({ ...tip, x: event.clientX, y: event.clientY });
}

export function hideTip(): void {
  if (shown.value) shown.set(null);
}

/** Returns the props that give an element a tooltip. */
export function withTip(make: () => Tip) {
  return { onMouseMove: (event: MouseEvent) => showTip(event, make()), onMouseLeave: hideTip };
}

export function Tooltip() {
  const tip = shown.use();
  const ref = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const box = ref.current;
    if (!box || !tip) return;
    const beside = (at: number, size: number, room: number) =>
      `${Math.max(4, at + 14 + size < room ? at + 14 : at - 10 - size)}px`;
    box.style.left = beside(tip.x, box.offsetWidth, innerWidth);
    box.style.top = beside(tip.y, box.offsetHeight, innerHeight);
  });
  if (!tip) return null;
  const lines = tip.lines?.filter((line) => line !== false);
  return (
    <div class="tooltip" role="tooltip" ref={ref}>
      <strong>{tip.title}</strong>
      {lines?.map(([label, value, color]) => (
        <div class="tooltip-line">
          <span>
            {color && <i class="swatch" style={{ background: color }} />}
            {label}
          </span>
          <span>{value}</span>
        </div>
      ))}
      {tip.note && <p>{tip.note}</p>}
    </div>
  );
}
