import { useState } from "preact/hooks";
import { hideTip, showTip, type Tip } from "../components/tooltip";
import { formatBytes } from "../lib/format";
import { useSize } from "../lib/hooks";
import { amount, most } from "../lib/rows";
import type { Row } from "../lib/types";
import { Axes, linearScale } from "./axes";

const HEIGHT = 250;

/** The column `bytes` over another column, with the peak marked. */
export function MemoryCurve(props: {
  points: readonly Row[];
  along: string;
  formatX: (value: number) => string;
  xTitle: string;
  capacity: number | null;
  tipOf: (point: Row) => Tip;
  onPick?: (point: Row) => void;
}) {
  const { points, along, capacity } = props;
  const { ref, width } = useSize();
  const [hovered, setHovered] = useState<Row>();
  const box = { left: 66, right: width - 28, top: 22, bottom: HEIGHT - 42 };
  const peakBytes = most(points.map((point) => amount(point, "bytes")));
  const peak = points.find((point) => point.bytes === peakBytes);
  // A capacity far above would flatten the curve.
  const limit = capacity !== null && capacity < 2.5 * peakBytes ? capacity : 0;
  const x = linearScale(amount(points.at(-1), along), [box.left, box.right], props.formatX, {
    round: false,
    spacing: 100,
  });
  const y = linearScale(Math.max(peakBytes, limit), [box.bottom, box.top], formatBytes, {
    binary: true,
    spacing: 32,
  });
  const [xOf, yOf] = [
    (p?: Row) => x.place(amount(p, along)),
    (p?: Row) => y.place(amount(p, "bytes")),
  ];
  const line = points
    .map((p, i) => (i === 0 ? `M${xOf(p)} ${yOf(p)}` : `H${xOf(p)}V${yOf(p)}`))
    .join("");

  const hover = (event: MouseEvent) => {
    const at = event.clientX - (ref.current?.getBoundingClientRect().left ?? 0);
    const nearest = points.reduce((a, b) =>
      Math.abs(xOf(b) - at) < Math.abs(xOf(a) - at) ? b : a,
    );
    setHovered(nearest);
    showTip(event, props.tipOf(nearest));
  };
  const leave = () => {
    setHovered(undefined);
    hideTip();
  };
  return (
    <div ref={ref} class="chart">
      {width > 0 && peak && (
        <svg
          width={width}
          height={HEIGHT}
          aria-label="Memory in use"
          onMouseMove={hover}
          onMouseLeave={leave}
          onClick={() => hovered && props.onPick?.(hovered)}
        >
          <Axes box={box} x={x.ticks} y={y.ticks} xTitle={props.xTitle} />
          <path class="area" d={`${line}V${box.bottom}H${xOf(points[0])}z`} />
          <path class="line" d={line} />
          {limit > 0 && (
            <>
              <line
                class="limit"
                x1={box.left}
                x2={box.right}
                y1={y.place(limit)}
                y2={y.place(limit)}
              />
              <text class="chart-note" x={box.left + 4} y={y.place(limit) - 5}>
                Capacity {formatBytes(limit)}
              </text>
            </>
          )}
          <circle class="peak" cx={xOf(peak)} cy={yOf(peak)} r={4.5} />
          <text
            class="chart-note"
            x={xOf(peak)}
            y={yOf(peak) - 9}
            text-anchor={xOf(peak) > width - 120 ? "end" : "start"}
          >
            Peak {formatBytes(peakBytes)}
          </text>
          {hovered && <circle class="cursor" cx={xOf(hovered)} cy={yOf(hovered)} r={3.5} />}
        </svg>
      )}
    </div>
  );
}
