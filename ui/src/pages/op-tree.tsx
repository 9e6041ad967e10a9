import { useMemo } from "preact/hooks";
import { CellContent } from "../components/cell";
import { IconButton } from "../components/controls";
import { Card } from "../components/layout";
import { withTip } from "../components/tooltip";
import { useSpec } from "../lib/catalog";
import { titleOf } from "../lib/format";
import { useRevealedOp } from "../lib/hooks";
import { chooseOp, isChosenOp } from "../lib/op";
import { linkHere, setParams, useParams } from "../lib/route";
import { amount, groupBy, known, text } from "../lib/rows";
import type { Row } from "../lib/types";

const COLUMNS = [
  "time_ms",
  "share",
  "wasted_ms",
  "flop_utilization",
  "bandwidth_utilization",
  "source",
];
const CHILDREN_AT_FIRST = 12;

const numbers = (list = "") => new Set(list.split(",").filter(Boolean).map(Number));

/** Takes the table `tree`. */
export function OpTree({ nodes }: { nodes: readonly Row[] }) {
  const params = useParams();
  const scroller = useRevealedOp(true);
  const spec = useSpec("tree")?.tables[0];
  const columns = (spec?.columns ?? []).filter(
    ({ name }) => COLUMNS.includes(name) && nodes.some((node) => node[name] != null),
  );
  const parentOf = (id: number) => known(nodes[id], "parent") ?? -1;
  const children = useMemo(() => groupBy([...nodes.keys()], parentOf), [nodes]);
  const ancestors = (id: number): number[] =>
    parentOf(id) < 0 ? [] : [...ancestors(parentOf(id)), parentOf(id)];
  const opOf = (id: number): Row => {
    const above = (level: string) =>
      ancestors(id)
        .filter((i) => nodes[i]?.level === level)
        .map((i) => text(nodes[i], "node"));
    const [program] = above("program");
    const [, name = program, programId] = /^(.*)\((\d+)\)$/.exec(program ?? "") ?? [];
    return {
      op: text(nodes[id], "node"),
      ...(name && !name.startsWith("(") && { program: name, program_id: programId ?? null }),
    };
  };
  const isChosen = (id: number) =>
    nodes[id]?.level === "op" && nodes[id].node === params.op && isChosenOp(opOf(id), params);

  // At first, the way is open to the chosen op or else to the first.
  const target =
    [...nodes.keys()].find((id) => (params.op ? isChosen(id) : nodes[id]?.level === "op")) ?? 0;
  const trail = [...ancestors(target), target];
  const [toggled, whole] = [numbers(params.toggled), numbers(params.whole)];
  const isOpen = (id: number) => (id !== target && trail.includes(id)) !== toggled.has(id);
  const toggle = (id: number) => {
    if (!toggled.delete(id)) toggled.add(id);
    setParams({ toggled: [...toggled].join(",") });
  };

  const line = (id: number) => {
    const node = nodes[id] ?? {};
    const name = text(node, "node");
    return (
      <tr key={id} aria-current={isChosen(id) || undefined}>
        <td>
          <div
            class={`tree-node ${text(node, "level")}`}
            style={{ paddingLeft: amount(node, "depth") * 18 }}
          >
            {children.has(id) ? (
              <IconButton
                icon={isOpen(id) ? "down" : "right"}
                label={`${isOpen(id) ? "Collapse" : "Expand"} ${name}`}
                onClick={() => toggle(id)}
              />
            ) : (
              <i />
            )}
            <a
              class="clip wide"
              title={name}
              href={
                node.level === "op" ? linkHere({ ...chooseOp(opOf(id)), toggled: null }) : undefined
              }
            >
              {name}
            </a>
          </div>
        </td>
        {columns.map((column) => (
          <td class={column.unit === "text" ? "" : "number"}>
            <CellContent row={node} column={column} linksOps={false} />
          </td>
        ))}
      </tr>
    );
  };
  const under = (parent: number): preact.JSX.Element[] => {
    const all = children.get(parent) ?? [];
    const shown = all.filter(
      (id, i) => i < CHILDREN_AT_FIRST || whole.has(parent) || trail.includes(id),
    );
    const more = (
      <tr key={`more ${parent}`}>
        <td colSpan={columns.length + 1}>
          <button
            class="link"
            style={{ marginLeft: amount(nodes[all[0] ?? 0], "depth") * 18 + 28 }}
            onClick={() => setParams({ whole: [...whole, parent].join(",") })}
          >
            Show {all.length - shown.length} more
          </button>
        </td>
      </tr>
    );
    return [
      ...shown.flatMap((id) => [line(id), ...(isOpen(id) ? under(id) : [])]),
      ...(shown.length < all.length ? [more] : []),
    ];
  };
  return (
    <Card
      title="Op tree"
      note="The most wasted time comes first or, without peaks, the most time."
      flush
    >
      <div class="table-scroll" ref={scroller}>
        <table class="plain">
          <thead>
            <tr>
              <th>Node</th>
              {columns.map(({ name, unit, meaning }) => (
                <th
                  class={unit === "text" ? "" : "number"}
                  {...withTip(() => ({ title: name, note: meaning }))}
                >
                  {titleOf(name)}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>{under(-1)}</tbody>
        </table>
      </div>
    </Card>
  );
}
