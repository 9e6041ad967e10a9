import { useEffect, useRef, useState } from "preact/hooks";
import { assetAddress } from "../api/client";

type Position = [x: number, y: number];

interface Stroke {
  op: string;
  points?: Position[];
  text?: string;
}

interface GraphvizJson {
  bb: string;
  objects?: {
    name: string;
    bb?: string;
    pos?: string;
    width?: string;
    height?: string;
    fillcolor?: string;
    _ldraw_?: Stroke[];
  }[];
  edges?: { style?: string; _draw_?: Stroke[]; _hdraw_?: Stroke[] }[];
}

export interface Box {
  /** The column `node` of the table `instructions`. */
  node: number;
  x: number;
  y: number;
  width: number;
  height: number;
  lines: string[];
  /** From 0 to 1: the more time the instruction takes, the higher. */
  heat: number;
}

interface Graph {
  width: number;
  height: number;
  nodes: Box[];
  fusions: Box[];
  edges: { line: string; head: string; dashed: boolean }[];
}

export const FUSION_START = /^\s*subgraph cluster_(\d+) /;

/** Takes DOT in which every fusion is open, and removes the insides of those that are not to be. */
export function collapseFusions(
  lines: readonly string[],
  isOpen: (node: number) => boolean,
): string {
  const kept: string[] = [];
  for (let i = 0; i < lines.length; i++) {
    const cluster = FUSION_START.exec(lines[i] ?? "");
    // Skip the cluster, and the edge to its fusion on the line after its closing brace.
    if (cluster && !isOpen(Number(cluster[1]))) i = Math.max(i, lines.indexOf("  }", i) + 1);
    else kept.push(lines[i] ?? "");
  }
  return kept
    .join("\n")
    .replace("{", '{ ranksep=0.35; nodesep=0.2; node [margin="0.22,0.12"]; edge [arrowsize=0.6];');
}

function graphOf(json: GraphvizJson): Graph {
  const numbers = (list = "") => list.split(",").map(Number);
  const [, , width = 0, height = 0] = numbers(json.bb);
  const points = (strokes: Stroke[] = []) =>
    (strokes.find((stroke) => stroke.points)?.points ?? []).map(([x, y]) => `${x} ${height - y}`);
  const boxes = (json.objects ?? []).map((object): Box => {
    const [[x = 0, y = 0], [w, h]] = [
      numbers(object.pos),
      [Number(object.width) * 72, Number(object.height) * 72],
    ];
    const [left = 0, bottom = 0, right = 0, top = 0] = object.bb
      ? numbers(object.bb)
      : [x - w / 2, y - h / 2, x + w / 2, y + h / 2];
    return {
      node: Number(object.name.replace(/\D/g, "")),
      x: left,
      y: height - top,
      width: right - left,
      height: top - bottom,
      // Graphviz leaves backslashes escaped.
      lines: (object._ldraw_ ?? []).flatMap(
        (stroke) => stroke.text?.replaceAll("\\\\", "\\") ?? [],
      ),
      heat: Number(object.fillcolor?.split(" ")[1] ?? 0) / 0.7,
    };
  });
  const isFusion = (i: number) => !!json.objects?.[i]?.bb;
  return {
    width,
    height,
    nodes: boxes.filter((_, i) => !isFusion(i)),
    fusions: boxes.filter((_, i) => isFusion(i)),
    edges: (json.edges ?? []).map((edge) => {
      const [first, ...rest] = points(edge._draw_);
      const head = points(edge._hdraw_);
      return {
        line: rest.length ? `M${first}C${rest.join(" ")}` : "",
        head: head.length ? `M${head.join(" ")}z` : "",
        dashed: edge.style === "dashed",
      };
    }),
  };
}

export function useLayout(dot: string): { graph?: Graph; error?: Error; busy: boolean } {
  const [outcome, setOutcome] = useState<{ dot?: string; graph?: Graph; error?: Error }>({});
  const idle = useRef<Worker>();
  useEffect(() => {
    const worker = idle.current ?? new Worker(assetAddress("graph-worker.js"));
    idle.current = undefined;
    worker.onmessage = ({ data }: MessageEvent<{ json?: string; error?: string }>) => {
      idle.current = worker;
      setOutcome(
        data.json
          ? { dot, graph: graphOf(JSON.parse(data.json) as GraphvizJson) }
          : { dot, error: new Error(data.error) },
      );
    };
    worker.onerror = () =>
      setOutcome({ dot, error: new Error("Graphviz could not be loaded. Reload the page.") });
    worker.postMessage(dot);
    // A layout cannot be interrupted, so end the worker if it is still busy.
    return () => {
      if (idle.current !== worker) worker.terminate();
    };
  }, [dot]);
  useEffect(() => () => idle.current?.terminate(), []);
  return { ...outcome, busy: outcome.dot !== dot };
}
