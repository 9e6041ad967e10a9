import type { ComponentType } from "preact";
import { CollectivesPage } from "../analysis/collectives/page";
import { DiffPage } from "../analysis/diff/page";
import { GenericPage } from "../analysis/generic-page";
import { HangPage } from "../analysis/hang/page";
import { LayersPage } from "../analysis/layers/page";
import { MemoryPage } from "../analysis/memory/page";
import { KernelsPage } from "../analysis/ops/kernels-page";
import { OpsPage } from "../analysis/ops/page";
import { OverviewPage } from "../analysis/overview/page";
import { RooflinePage } from "../analysis/roofline/page";
import { InferencePage } from "../analysis/serving/page";
import { CompilePage } from "../analysis/steps/compile-page";
import { InputPage } from "../analysis/steps/input-page";
import { WhatIfPage } from "../analysis/what-if/page";
import { snapshot } from "../api/client";
import type { AnalysisSpec } from "../api/types";
import { titleOf } from "../base/format";
import { CapturesPage } from "../captures/page";
import { HloPage } from "../hlo/page";
import { ComparePage } from "../runs/compare-page";
import { RunsPage } from "../runs/list-page";
import { RunPage } from "../runs/run-page";
import { SqlPage } from "../sql/page";
import { TimelinePage } from "../timeline/page";
import type { IconName } from "../widgets/icons";

export interface Page {
  /** The page's address is #/NAME. */
  name: string;
  title: string;
  summary: string;
  View: ComponentType;
  needsCapture: boolean;
  /** A page without an icon is a table of details, and takes less room in the sidebar. */
  icon?: IconName;
  /** Such a page is left out of an exported file. */
  needsServer?: boolean;
  fillsWindow?: boolean;
  /** Such a page waits for the list of captures, which is refreshed while it is open. */
  listsCaptures?: boolean;
  /** The page that links to this one. A page with a parent is not listed in the sidebar. */
  parent?: string;
  /** Other analyses that the page shows, which therefore get no generic page. */
  covers?: string[];
}

/** The summary defaults to that of the analysis of the same name. */
type Entry = Pick<Page, "name" | "View"> & Partial<Page>;

const RUN_PAGE = { needsCapture: false, needsServer: true };

const ENTRIES: Entry[] = [
  {
    name: "runs",
    icon: "runs",
    View: RunsPage,
    summary: "The jobs that the SDK recorded, by group.",
    ...RUN_PAGE,
  },
  {
    name: "run",
    parent: "runs",
    View: RunPage,
    summary: "One job's metrics, captures and configuration.",
    ...RUN_PAGE,
  },
  {
    name: "compare",
    title: "Compare runs",
    parent: "runs",
    View: ComparePage,
    summary: "How runs were set up differently, and how they fared.",
    ...RUN_PAGE,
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
  { name: "what-if", icon: "whatIf", View: WhatIfPage },
  {
    name: "timeline",
    icon: "timeline",
    View: TimelinePage,
    summary: "Every event of every host, on one clock.",
    needsServer: true,
    fillsWindow: true,
  },
  { name: "ops", icon: "ops", View: OpsPage, covers: ["tree", "stacks"] },
  { name: "layers", icon: "layers", View: LayersPage },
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
  { name: "inference", icon: "inference", View: InferencePage },
  { name: "hang", icon: "warning", View: HangPage },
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

/** The pages in `ENTRIES`, and a generic page for every other analysis. */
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
