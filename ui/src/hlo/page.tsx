import { useMemo } from "preact/hooks";
import { useAnalysis } from "../api/query";
import { num, numOrNull, rowsOf, text } from "../api/rows";
import type { Answer, Row } from "../api/types";
import { highestFirst, toggleItem } from "../base/collections";
import { formatCell, plural } from "../base/format";
import { chooseOp, NO_OP } from "../routing/chosen-op";
import { go, linkHere, listOf, setParams, useParams } from "../routing/route";
import { Button, SearchBox, Select } from "../widgets/controls";
import { Facts } from "../widgets/layout";
import { Await, Empty, Pending } from "../widgets/states";
import { GraphView } from "./graph";
import { collapseFusions, FUSION_START } from "./layout";

const MAX_LISTED = 200;
const DEPTHS = ["1", "2", "3", "4", "6"];

const keyOf = (program: Row) =>
  program.program_id == null
    ? text(program, "program")
    : `${text(program, "program")}(${text(program, "program_id")})`;

function linkToInstruction(instruction: Row | undefined, { program, program_id }: Row): string {
  return linkHere({
    ...chooseOp({ op: instruction?.instruction, program, program_id }),
    camera: null,
    fusions: null,
  });
}

function Neighbourhood({ answer, program, centre }: { answer: Answer; program: Row; centre: Row }) {
  const { fusions = "" } = useParams();
  const lines = useMemo(() => rowsOf(answer, "lines").map((row) => text(row, "line")), [answer]);
  const outer = new Map(rowsOf(answer, "instructions").map((row) => [num(row, "node"), row]));
  const all = lines.flatMap((line) => FUSION_START.exec(line)?.[1] ?? []).map(Number);
  const open = fusions === "all" ? all : listOf(fusions).map(Number);
  return (
    <GraphView
      dot={collapseFusions(lines, (node) => open.includes(node))}
      actions={{
        centre: num(centre, "node"),
        isOpen: (node) => (all.includes(node) ? open.includes(node) : undefined),
        onToggle: (node) => setParams({ fusions: toggleItem(open, node).join(","), camera: null }),
        canPick: (node) => outer.has(node),
        onPick: (node) => go(linkToInstruction(outer.get(node), program)),
      }}
    />
  );
}

function InstructionFacts({ row }: { row: Row }) {
  return (
    <section class="instruction" aria-label="Instruction">
      <Facts
        facts={[
          ["Instruction", `${text(row, "instruction")}, ${text(row, "category")}`],
          [
            "Time",
            numOrNull(row, "self_ms") !== null &&
              `${formatCell(row.self_ms, "ms")} in ${plural(num(row, "count"), "execution")}`,
          ],
          [
            "Each",
            numOrNull(row, "bytes") !== null &&
              `${formatCell(row.flops, "flops")}, ${formatCell(row.bytes, "bytes")}`,
          ],
          ["Scope", row.scope],
          ["Source", row.source && <code>{row.source}</code>],
          ["HLO", <code>{row.text}</code>],
        ]}
      />
    </section>
  );
}

function Program({ programs, program }: { programs: readonly Row[]; program: Row }) {
  const { find = "", depth = "2", op, fusions } = useParams();
  const allOpen = fusions === "all";
  const listing = useAnalysis("hlo", { program: keyOf(program) });
  const instructions = useMemo(
    () => highestFirst(rowsOf(listing.data, "instructions"), (row) => num(row, "self_ms")),
    [listing.data],
  );
  const found = useMemo(
    () =>
      instructions.filter((row) =>
        ["instruction", "category", "scope", "source"].some((column) =>
          text(row, column).toLowerCase().includes(find.toLowerCase()),
        ),
      ),
    [instructions, find],
  );
  const centre = instructions.find((row) => row.instruction === op) ?? instructions[0];
  const graph = useAnalysis(centre ? "hlo" : null, {
    program: keyOf(program),
    op: text(centre, "instruction"),
    depth,
    dot: 1,
    "open-fusions": 1,
  });
  return (
    <div class="hlo">
      <div class="toolbar timeline-toolbar">
        <Select
          label="Program"
          value={keyOf(program)}
          choices={programs.map((row) => [
            keyOf(row),
            `${text(row, "program")}, ${num(row, "runs") > 0 ? formatCell(row.total_ms, "ms") : "did not run"}`,
          ])}
          onChange={(key) => go(linkHere({ ...NO_OP, module: key, camera: null, fusions: null }))}
        />
        <Select
          label="Distance"
          value={depth}
          choices={DEPTHS.map((value) => [value, value])}
          onChange={(value) => setParams({ depth: value, camera: null })}
        />
        <Button
          label="Expand all fusions"
          aria-pressed={allOpen}
          onClick={() => setParams({ fusions: allOpen ? null : "all", camera: null })}
        />
        {op && centre && centre.instruction !== op && (
          <span class="muted">
            {op} is not in this program, so its slowest instruction is shown.
          </span>
        )}
      </div>
      <div class="instructions">
        <SearchBox
          label="Search instructions"
          onEnter={() => found[0] && go(linkToInstruction(found[0], program))}
        />
        <nav aria-label="Instructions">
          {found.slice(0, MAX_LISTED).map((row) => (
            <a
              key={row.node}
              href={linkToInstruction(row, program)}
              title={text(row, "scope")}
              aria-current={row === centre || undefined}
            >
              <span class="clip">{row.instruction}</span>
              <span class="muted">{row.self_ms != null && formatCell(row.self_ms, "ms")}</span>
            </a>
          ))}
          {found.length > MAX_LISTED && (
            <p class="muted">Search to find the other {found.length - MAX_LISTED}.</p>
          )}
          {listing.data && found.length === 0 && (
            <p class="muted">No name, category, scope or source matches.</p>
          )}
        </nav>
      </div>
      <div class="graph-pane">
        <Await query={centre ? graph : listing}>
          {(answer) =>
            centre && <Neighbourhood answer={answer} program={program} centre={centre} />
          }
        </Await>
        {centre && <InstructionFacts row={centre} />}
      </div>
    </div>
  );
}

export function HloPage() {
  const params = useParams();
  const { data, ...query } = useAnalysis("hlo");
  if (!data) return <Pending {...query} />;
  const programs = rowsOf(data, "programs");
  const named = programs.filter((row) => row.program === params.program);
  const program =
    named.find((row) => row.program_id === params.program_id) ??
    named[0] ??
    programs.find((row) => keyOf(row) === params.module) ??
    programs[0];
  if (program) return <Program key={keyOf(program)} programs={programs} program={program} />;
  return (
    <Empty title="The profile holds no HLO" icon="hlo">
      Only programs that XLA compiled have it. Capture with <code>enable_hlo_proto</code> on, or
      with <code>stepscope record</code>.
    </Empty>
  );
}
