import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { withTip } from "../components/tooltip";
import { eventColor } from "../lib/colors";
import { formatMs, formatPercent } from "../lib/format";
import { useSize } from "../lib/hooks";
import { go, linkHere, type Patch, useParams } from "../lib/route";
import { amount, text } from "../lib/rows";
import { useTheme } from "../lib/theme";
import type { Row } from "../lib/types";

const ROW_HEIGHT = 30;

interface Frame {
  name: string;
  stack: string[];
  ms: number;
  children: Map<string, Frame>;
}

function treeOf(stacks: readonly Row[]): Frame {
  const root: Frame = { name: "All", stack: [], ms: 0, children: new Map() };
  for (const row of stacks) {
    const ms = amount(row, "self_ms");
    let frame = root;
    root.ms += ms;
    for (const name of text(row, "stack").split(";")) {
      const child = frame.children.get(name) ?? {
        name,
        stack: [...frame.stack, name],
        ms: 0,
        children: new Map(),
      };
      frame.children.set(name, child);
      child.ms += ms;
      frame = child;
    }
  }
  return root;
}

/** A click zooms to a frame, or chooses the op that ends a stack. */
export function FlameGraph(props: {
  stacks: readonly Row[];
  find: string;
  opOf: (stack: string[]) => Patch;
}) {
  const params = useParams();
  const theme = useTheme();
  const { ref, width } = useSize();
  const root = useMemo(() => treeOf(props.stacks), [props.stacks]);
  const trail = [root];
  for (const name of params.frame?.split(";") ?? []) {
    const next = trail.at(-1)?.children.get(name);
    if (next) trail.push(next);
  }
  const boxes: JSX.Element[] = [];
  let deepest = 0;
  const add = (frame: Frame, x: number, size: number, depth: number) => {
    const isOp = frame.children.size === 0;
    const dim =
      depth < trail.length - 1 || !frame.name.toLowerCase().includes(props.find.toLowerCase());
    deepest = Math.max(deepest, depth);
    boxes.push(
      <button
        class={dim ? "frame dim" : "frame"}
        aria-current={(isOp && frame.name === params.op) || undefined}
        tabIndex={size > 40 ? 0 : -1}
        style={{
          left: x,
          top: depth * ROW_HEIGHT,
          width: Math.max(1, size - 1),
          background: eventColor(frame.name, isOp ? "compute" : null, theme),
        }}
        onClick={() =>
          go(linkHere(isOp ? props.opOf(frame.stack) : { frame: frame.stack.join(";") }))
        }
        {...withTip(() => ({
          title: frame.name,
          lines: [
            ["Time", formatMs(frame.ms)],
            ["Of all", formatPercent(frame.ms / root.ms)],
          ],
          note: isOp ? "Click to choose this op." : "Click to zoom.",
        }))}
      >
        {size > 28 && frame.name.replace(/\(\S*\//, "(")}
      </button>,
    );
  };
  const descend = (frame: Frame, x: number, size: number, depth: number) => {
    for (const child of [...frame.children.values()].sort((a, b) => b.ms - a.ms)) {
      const part = (child.ms / frame.ms) * size;
      if (!(part >= 1)) break;
      add(child, x, part, depth);
      descend(child, x, part, depth + 1);
      x += part;
    }
  };
  trail.forEach((frame, depth) => add(frame, 0, width, depth));
  descend(trail.at(-1) ?? root, 0, width, trail.length);
  return (
    <div ref={ref} class="flame" style={{ height: (deepest + 1) * ROW_HEIGHT }}>
      {boxes}
    </div>
  );
}
