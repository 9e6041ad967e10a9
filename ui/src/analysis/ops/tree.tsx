import { useMemo } from "preact/hooks";
import { useSpec } from "../../api/catalog";
import { num, numOrNull, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { groupBy, toggleItem } from "../../base/collections";
import { titleOf } from "../../base/format";
import { useScrollToCurrentRow } from "../../base/hooks";
import { chooseOp, isChosenOp } from "../../routing/chosen-op";
import { linkHere, listOf, setParams, useParams } from "../../routing/route";
import { alignment, CellContent } from "../../table/cell";
import { IconButton } from "../../widgets/controls";
import { Card } from "../../widgets/layout";
import { withTip } from "../../widgets/tooltip";
import { useCoverage } from "../selection";

const COLUMNS = [
  "time_ms",
  "share",
  "wasted_ms",
  "flop_utilization",
  "bandwidth_utilization",
  "source",
  "scope",
];
const CHILDREN_AT_FIRST = 12;

/** Shows the rows of the table `tree`, whose branches open and close. */
export function OpTree({ nodes }: { nodes: readonly Row[] }) {
  const params = useParams();
  const scroller = useScrollToCurrentRow(true);
  const spec = useSpec("tree")?.tables[0];
  const columns = (spec?.columns ?? []).filter(
    ({ name }) => COLUMNS.includes(name) && nodes.some((node) => node[name] != null),
  );
  const parentOf = (id: number) => numOrNull(nodes[id], "parent") ?? -1;
  const children = useMemo(() => groupBy([...nodes.keys()], parentOf), [nodes]);
  const ancestors = (id: number): number[] =>
    parentOf(id) < 0 ? [] : [...ancestors(parentOf(id)), parentOf(id)];
  const opOf = (id: number): Row => ({ ...nodes[id], op: text(nodes[id], "node") });
  const isChosen = (id: number) => nodes[id]?.level === "op" && isChosenOp(opOf(id), params);

  // The branches that lead to the chosen op, or else to the first op, start open.
  const target =
    [...nodes.keys()].find((id) => (params.op ? isChosen(id) : nodes[id]?.level === "op")) ?? 0;
  const pathToTarget = [...ancestors(target), target];
  const [toggled, whole] = [listOf(params.toggled).map(Number), listOf(params.whole).map(Number)];
  const isOpen = (id: number) =>
    (id !== target && pathToTarget.includes(id)) !== toggled.includes(id);
  const toggle = (id: number) => setParams({ toggled: toggleItem(toggled, id).join(",") });

  const line = (id: number) => {
    const node = nodes[id] ?? {};
    const name = text(node, "node");
    return (
      <tr key={id} aria-current={isChosen(id) || undefined}>
        <td>
          <div
            class={`tree-node ${text(node, "level")}`}
            style={{ paddingLeft: num(node, "depth") * 18 }}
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
          <td class={alignment(column)}>
            <CellContent row={node} column={column} linksOps={false} />
          </td>
        ))}
      </tr>
    );
  };
  const under = (parent: number): preact.JSX.Element[] => {
    const all = children.get(parent) ?? [];
    const shown = all.filter(
      (id, i) => i < CHILDREN_AT_FIRST || whole.includes(parent) || pathToTarget.includes(id),
    );
    const more = (
      <tr key={`more ${parent}`}>
        <td colSpan={columns.length + 1}>
          <button
            class="link"
            style={{ marginLeft: num(nodes[all[0] ?? 0], "depth") * 18 + 28 }}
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
      covers={useCoverage()}
      note="The most wasted time comes first or, without peaks, the most time."
      flush
    >
      <div class="table-scroll" ref={scroller}>
        <table class="plain">
          <thead>
            <tr>
              <th>Node</th>
              {columns.map((column) => (
                <th
                  class={alignment(column)}
                  {...withTip(() => ({ title: column.name, note: column.meaning }))}
                >
                  {titleOf(column.name)}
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
