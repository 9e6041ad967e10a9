import type { ComponentType } from "preact";
import type { IconName } from "../components/icons";
import { HloPage } from "../hlo/page";
import { snapshot } from "../lib/api";
import { titleOf } from "../lib/format";
import type { AnalysisSpec } from "../lib/types";
import { ComparePage } from "../runs/compare";
import { RunsPage } from "../runs/list";
import { RunPage } from "../runs/page";
import { SqlPage } from "../sql/page";
import { TimelinePage } from "../timeline/page";
import { CapturesPage } from "./captures";
import { CollectivesPage } from "./collectives";
import { CompilePage } from "./compile";
import { DiffPage } from "./diff";
import { GenericPage } from "./generic";
import { InputPage } from "./input";
import { KernelsPage } from "./kernels";
import { MemoryPage } from "./memory";
import { OpsPage } from "./ops";
import { OverviewPage } from "./overview";
import { RooflinePage } from "./roofline";

export interface Page {
  /** Its address is #/NAME. */
  name: string;
  title: string;
  summary: string;
  View: ComponentType;
  needsCapture: boolean;
  /** Without one, it is listed under "More analyses". */
  icon?: IconName;
  /** It is left out of an exported file. */
  needsServer?: boolean;
  fillsWindow?: boolean;
  /** It reads the list of captures, so it waits for that and keeps it fresh. */
  listsCaptures?: boolean;
  /** It is reached from that page, and not listed itself. */
  parent?: string;
  /** Analyses that it shows, besides the one of its name. */
  covers?: string[];
}

/** The summary defaults to that of the analysis of the same name. */
type Entry = Pick<Page, "name" | "View"> & Partial<Page>;

const OF_RUNS = { needsCapture: false, needsServer: true };

const ENTRIES: Entry[] = [
  {
    name: "runs",
    icon: "runs",
    View: RunsPage,
    summary: "The jobs that the SDK recorded, by group.",
    ...OF_RUNS,
  },
  {
    name: "run",
    parent: "runs",
    View: RunPage,
    summary: "One job's metrics, captures and configuration.",
    ...OF_RUNS,
  },
  {
    name: "compare",
    title: "Compare runs",
    parent: "runs",
    View: ComparePage,
    summary: "How runs were set up differently, and how they fared.",
    ...OF_RUNS,
  },
  {
    name: "captures",
    icon: "captures",
    View: CapturesPage,
    summary: "Everything found under the served paths, newest first.",
    needsCapture: false,
    needsServer: true,
    listsCaptures: true,
  },
  {
    name: "overview",
    icon: "overview",
    View: OverviewPage,
    summary: "Where the step time went, and what to do about it.",
    covers: ["report"],
  },
  {
    name: "timeline",
    icon: "timeline",
    View: TimelinePage,
    summary: "Every event of every host, on one clock.",
    needsServer: true,
    fillsWindow: true,
  },
  { name: "ops", icon: "ops", View: OpsPage, covers: ["tree", "stacks"] },
  { name: "kernels", icon: "kernels", View: KernelsPage },
  { name: "roofline", icon: "roofline", View: RooflinePage },
  { name: "memory", icon: "memory", View: MemoryPage },
  {
    name: "hlo",
    title: "HLO graph",
    icon: "hlo",
    View: HloPage,
    summary: "An instruction with its operands and users, coloured by time.",
    needsServer: true,
    fillsWindow: true,
  },
  { name: "collectives", icon: "collectives", View: CollectivesPage },
  { name: "input", icon: "input", View: InputPage },
  { name: "compile", icon: "compile", View: CompilePage },
  {
    name: "diff",
    icon: "diff",
    View: DiffPage,
    needsCapture: false,
    needsServer: true,
    listsCaptures: true,
  },
  {
    name: "sql",
    icon: "sql",
    View: SqlPage,
    summary: "One read-only query on the events and on every analysis.",
    needsServer: true,
  },
];

/** Those above, and a generic one for every other analysis. */
export function allPages(analyses: readonly AnalysisSpec[]): Page[] {
  const covered = ENTRIES.flatMap((entry) => [entry.name, ...(entry.covers ?? [])]);
  const generic = analyses
    .filter((spec) => !covered.includes(spec.name))
    .map((spec): Entry => ({
      name: spec.name,
      View: () => <GenericPage spec={spec} />,
      needsServer: !snapshot?.answers.some(([route]) => route === spec.name),
    }));
  return [...ENTRIES, ...generic]
    .filter((entry) => !(snapshot && entry.needsServer))
    .map((entry) => ({
      title: titleOf(entry.name),
      summary: analyses.find((spec) => spec.name === entry.name)?.summary ?? "",
      needsCapture: true,
      ...entry,
    }));
}
