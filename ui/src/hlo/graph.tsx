import { useRef, useState } from "preact/hooks";
import { clamp } from "../base/collections";
import { useDelayed, useSize } from "../base/hooks";
import { setParams, useParams } from "../routing/route";
import { ZoomButtons } from "../widgets/controls";
import { Pending } from "../widgets/states";
import { type Box, useLayout } from "./layout";

interface Camera {
  /** The point of the graph that is in the middle of the frame. */
  x: number;
  y: number;
  scale: number;
}

interface NodeActions {
  centre?: number;
  /** Undefined unless the node is a fusion. */
  isOpen: (node: number) => boolean | undefined;
  onToggle: (node: number) => void;
  canPick: (node: number) => boolean;
  onPick: (node: number) => void;
}

function asButton(label: string, act: () => void) {
  return {
    role: "button",
    tabindex: 0,
    "aria-label": label,
    onClick: act,
    onKeyDown: (e: KeyboardEvent) => e.key === "Enter" && act(),
  } as const;
}

function Node({ box, actions }: { box: Box; actions: NodeActions }) {
  const { node, width, height, lines } = box;
  const open = actions.isOpen(node);
  const name = lines[0] ?? "";
  return (
    <g
      class={node === actions.centre ? "node centre" : "node"}
      transform={`translate(${box.x} ${box.y})`}
    >
      <g {...(actions.canPick(node) && asButton(name, () => actions.onPick(node)))}>
        <rect
          width={width}
          height={height}
          rx={6}
          style={{ fill: `color-mix(in oklab, var(--input) ${box.heat * 62}%, var(--surface))` }}
        />
        {lines.map((line, i) => (
          <text
            class={i === 0 ? "name" : ""}
            x={width / 2}
            y={height / 2 + (i - lines.length / 2 + 0.78) * 12}
            text-anchor="middle"
          >
            {line}
          </text>
        ))}
      </g>
      {open !== undefined && (
        <g
          class="fold"
          transform={`translate(${width} 0)`}
          {...asButton(`${open ? "Collapse" : "Expand"} ${name}`, () => actions.onToggle(node))}
        >
          <circle r={7.5} />
          <path d={open ? "M-3.5 0h7" : "M-3.5 0h7M0 -3.5v7"} />
        </g>
      )}
    </g>
  );
}

export function GraphView({ dot, actions }: { dot: string; actions: NodeActions }) {
  const params = useParams();
  const { graph, error, busy } = useLayout(dot);
  const { ref, width, height } = useSize();
  const [moving, setMoving] = useState<Camera>();
  const dragged = useRef(0);

  const fit = graph ? Math.min(1.35, (width - 40) / graph.width, (height - 40) / graph.height) : 1;
  const whole = { x: (graph?.width ?? 0) / 2, y: (graph?.height ?? 0) / 2, scale: fit };
  const centre = graph?.nodes.find(({ node }) => node === actions.centre);
  // If the whole graph would be too small to read, start zoomed in on the chosen instruction.
  const initial =
    fit < 0.6 && centre ? { x: centre.x + centre.width / 2, y: centre.y, scale: 0.85 } : whole;
  const [x = NaN, y = NaN, scale = NaN] = params.camera?.split(",").map(Number) ?? [];
  const camera = moving ?? (scale > 0 && Number.isFinite(x + y) ? { x, y, scale } : initial);

  const writeAddress = () => {
    if (!moving) return;
    const { x, y, scale } = moving;
    setParams({ camera: [x.toFixed(1), y.toFixed(1), scale.toPrecision(4)].join(",") });
    setMoving(undefined);
  };
  useDelayed(writeAddress, 120, [moving]);

  const zoom = (factor: number, fromX = 0, fromY = 0) => {
    const next = clamp(camera.scale * factor, Math.min(0.1, fit), 4);
    const shift = 1 / camera.scale - 1 / next;
    setMoving({ x: camera.x + fromX * shift, y: camera.y + fromY * shift, scale: next });
  };
  const pan = (byX: number, byY: number) =>
    setMoving({ ...camera, x: camera.x + byX / camera.scale, y: camera.y + byY / camera.scale });
  const wheel = (event: WheelEvent) => {
    event.preventDefault();
    const frame = ref.current?.getBoundingClientRect();
    if (!frame || !(event.ctrlKey || event.metaKey)) return pan(event.deltaX, event.deltaY);
    zoom(
      Math.exp(-clamp(event.deltaY * 0.012, -0.3, 0.3)),
      event.clientX - frame.left - width / 2,
      event.clientY - frame.top - height / 2,
    );
  };
  const move = (event: PointerEvent) => {
    if (event.buttons !== 1) return;
    dragged.current += Math.hypot(event.movementX, event.movementY);
    pan(-event.movementX, -event.movementY);
  };
  return (
    <div class="graph" ref={ref} aria-busy={busy}>
      {!graph || width === 0 ? (
        <Pending error={error} />
      ) : (
        <>
          <svg
            width={width}
            height={height}
            aria-label="HLO graph"
            onWheel={wheel}
            onPointerDown={() => (dragged.current = 0)}
            onPointerMove={move}
            onClickCapture={(event) => dragged.current > 4 && event.stopPropagation()}
          >
            <g
              transform={`translate(${width / 2} ${height / 2}) scale(${camera.scale}) translate(${-camera.x} ${-camera.y})`}
            >
              {graph.fusions.map((box) => (
                <g class="fusion" transform={`translate(${box.x} ${box.y})`}>
                  <rect width={box.width} height={box.height} rx={10} />
                  <text x={12} y={18}>
                    Inside {box.lines[0]}
                  </text>
                </g>
              ))}
              {graph.edges.map(({ line, head, dashed }) => (
                <g class="edge">
                  <path d={line} fill="none" stroke-dasharray={dashed ? "4 3" : undefined} />
                  <path d={head} />
                </g>
              ))}
              {graph.nodes.map((box) => (
                <Node key={box.node} box={box} actions={actions} />
              ))}
            </g>
          </svg>
          <ZoomButtons
            onZoom={(direction) => zoom(1.4 ** direction)}
            fitLabel="Show the whole graph"
            onFit={() => setMoving(whole)}
          />
        </>
      )}
    </div>
  );
}
