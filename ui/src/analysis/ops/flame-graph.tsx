import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { num, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { highestFirst } from "../../base/collections";
import { formatBytes, formatMs, formatPercent } from "../../base/format";
import { useSize } from "../../base/hooks";
import { go, linkHere, type Patch, useParams } from "../../routing/route";
import { eventColor } from "../../theme/colors";
import { useTheme } from "../../theme/theme";
import { withTip } from "../../widgets/tooltip";

const ROW_HEIGHT = 30;

interface Frame {
  name: string;
  stack: string[];
  amount: number;
  children: Map<string, Frame>;
}

function treeOf(stacks: readonly Row[], column: string): Frame {
  const root: Frame = { name: "All", stack: [], amount: 0, children: new Map() };
  for (const row of stacks) {
    const amount = num(row, column);
    let frame = root;
    root.amount += amount;
    for (const name of text(row, "stack").split(";")) {
      const child = frame.children.get(name) ?? {
        name,
        stack: [...frame.stack, name],
        amount: 0,
        children: new Map(),
      };
      frame.children.set(name, child);
      child.amount += amount;
      frame = child;
    }
  }
  return root;
}

/**
 * A click on a frame zooms to it. With `opOf`, the stacks are of time and end in an op, which a
 * click chooses. Without it, they are of memory.
 */
export function FlameGraph(props: { stacks: readonly Row[]; opOf?: (stack: string[]) => Patch }) {
  const { opOf } = props;
  const params = useParams();
  const find = (params.find ?? "").toLowerCase();
  const theme = useTheme();
  const { ref, width } = useSize();
  const root = useMemo(() => treeOf(props.stacks, opOf ? "self_ms" : "bytes"), [props.stacks]);
  const zoomPath = [root];
  for (const name of params.frame?.split(";") ?? []) {
    const next = zoomPath.at(-1)?.children.get(name);
    if (next) zoomPath.push(next);
  }
  const boxes: JSX.Element[] = [];
  let deepest = 0;
  const add = (frame: Frame, x: number, size: number, depth: number) => {
    const isOp = opOf !== undefined && frame.children.size === 0;
    const dim = depth < zoomPath.length - 1 || !frame.name.toLowerCase().includes(find);
    deepest = Math.max(deepest, depth);
    boxes.push(
      <button
        class={dim ? "frame clip dim" : "frame clip"}
        aria-current={(isOp && frame.name === params.op) || undefined}
        tabIndex={size > 40 ? 0 : -1}
        style={{
          left: x,
          top: depth * ROW_HEIGHT,
          width: Math.max(1, size - 1),
          background: eventColor(frame.name, isOp ? "compute" : null, theme),
        }}
        onClick={() => go(linkHere(isOp ? opOf(frame.stack) : { frame: frame.stack.join(";") }))}
        {...withTip(() => ({
          title: frame.name,
          lines: [
            opOf ? ["Time", formatMs(frame.amount)] : ["Memory", formatBytes(frame.amount)],
            ["Of all", formatPercent(frame.amount / root.amount)],
          ],
          note: isOp ? "Click to choose this op." : "Click to zoom.",
        }))}
      >
        {size > 28 && frame.name.replace(/\(\S*\//, "(")}
      </button>,
    );
  };
  const descend = (frame: Frame, x: number, size: number, depth: number) => {
    for (const child of highestFirst(frame.children.values(), ({ amount }) => amount)) {
      const part = (child.amount / frame.amount) * size;
      if (!(part >= 1)) break;
      add(child, x, part, depth);
      descend(child, x, part, depth + 1);
      x += part;
    }
  };
  zoomPath.forEach((frame, depth) => add(frame, 0, width, depth));
  descend(zoomPath.at(-1) ?? root, 0, width, zoomPath.length);
  return (
    <div ref={ref} class="flame" style={{ height: (deepest + 1) * ROW_HEIGHT }}>
      {boxes}
    </div>
  );
}
