import { num, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { maxOf, sum } from "../../base/collections";
import { formatCount, formatMs, formatMsTick, formatPercent, titleOf } from "../../base/format";
import { Plot, type PlotSpec, type Series } from "../../charts/plot";
import { useParams } from "../../routing/route";
import { AnswerTable } from "../../table/table";
import { Select } from "../../widgets/controls";
import { Card, Legend, Stats } from "../../widgets/layout";
import { Empty } from "../../widgets/states";
import { type TipLine, withTip } from "../../widgets/tooltip";
import { pageOf } from "../page";

const PARTS = [
  ["attention", "Attention", "var(--compute)"],
  ["mlp", "MLP", "var(--copy)"],
  ["experts", "Experts", "var(--input)"],
  ["norm", "Norm", "var(--compile)"],
  ["communication", "Communication", "var(--communication)"],
  ["other", "Other", "var(--other)"],
] as const;

const nameOf = (row: Row) =>
  ["kind", "host", "stack"]
    .map((column) => text(row, column))
    .filter(Boolean)
    .join(", ");

function LayerChart({ layers }: { layers: readonly Row[] }) {
  const parts = PARTS.filter(([part]) => layers.some((layer) => num(layer, `${part}_ms`) > 0));
  const heightOf = (layer: Row, count?: number) =>
    sum(parts.slice(0, count).map(([part]) => num(layer, `${part}_ms`)));
  const spec: PlotSpec = {
    height: 260,
    margin: [14, 4],
    x: {
      title: "Layer",
      range: [-0.5, layers.length - 0.5],
      ticks: "integer",
      format: (i) => text(layers[i], "layer"),
      spacing: 32,
    },
    y: {
      range: [0, 1.1 * maxOf(layers.map((layer) => heightOf(layer))) || 1],
      format: formatMsTick,
      spacing: 30,
    },
    series: parts.map(([, , color], i): Series => ({
      shape: "bars",
      x: [...layers.keys()],
      base: layers.map((layer) => heightOf(layer, i)),
      y: layers.map((layer) => heightOf(layer, i + 1)),
      color,
    })),
  };
  const tipOf = (layer: Row) => ({
    title: `Layer ${text(layer, "layer")}: ${formatMs(num(layer, "self_ms"))}`,
    lines: parts.map(([part, name, color]): TipLine => [
      name,
      formatMs(num(layer, `${part}_ms`)),
      color,
    ]),
    note: text(layer, "differs"),
  });
  return (
    <>
      <Plot label="Time of each layer" spec={spec}>
        {({ x, y, height }) =>
          layers.map((layer, i) => (
            <a aria-label={`Layer ${text(layer, "layer")}`} {...withTip(() => tipOf(layer))}>
              <rect class="bar-link" x={x(i - 0.5)} width={x(1) - x(0)} height={height} />
              {layer.differs && (
                <text class="chart-note" x={x(i)} y={y(heightOf(layer)) - 4} text-anchor="middle">
                  ▼
                </text>
              )}
            </a>
          ))
        }
      </Plot>
      <Legend items={parts.map(([, name, color]) => [name, color])} />
    </>
  );
}

function Layers({ answer }: { answer: Answer }) {
  const params = useParams();
  const stacks = rowsOf(answer, "stacks");
  const stack = stacks.find((row) => nameOf(row) === params.stack) ?? stacks[0];
  if (!stack) {
    return (
      <Empty title="No repeated layers were found" icon="layers">
        In PyTorch, profile with <code>with_stack=True</code>. In JAX, wrap each layer in{" "}
        <code>jax.named_scope</code>.
      </Empty>
    );
  }
  const layers = rowsOf(answer, "layers").filter((row) => nameOf(row) === nameOf(stack));
  return (
    <>
      {stacks.length > 1 && (
        <div class="toolbar">
          <Select
            label="Show"
            value={nameOf(stack)}
            choices={stacks.map((row) => [nameOf(row), titleOf(nameOf(row))])}
            param="stack"
          />
        </div>
      )}
      <Stats
        figures={[
          ["Layers", formatCount(layers.length), `told apart by ${text(stack, "basis")}`],
          ["Median layer", formatMs(num(stack, "layer_ms")), "in a step, on one device"],
          [
            "All layers",
            formatMs(num(stack, "total_ms")),
            `${formatPercent(num(stack, "share"))} of the op time`,
          ],
          ["Unlike the rest", formatCount(num(stack, "differing")), "marked ▼ below"],
        ]}
      />
      <Card title="Time by layer">
        <LayerChart layers={layers} />
      </Card>
      <AnswerTable answer={answer} table="layers" rows={layers} />
    </>
  );
}

export const LayersPage = pageOf("layers", Layers, ["steps"]);
