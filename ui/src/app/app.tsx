import { useEffect, useErrorBoundary, useMemo, useState } from "preact/hooks";
import { Captures, Catalog } from "../api/catalog";
import { ApiError, routeOf, snapshot } from "../api/client";
import { type Query, useQuery } from "../api/query";
import type { AnalysisSpec, Answer, CaptureList } from "../api/types";
import { focusForScrolling, useKeys } from "../base/hooks";
import { go, linkHere, linkTo, useRoute } from "../routing/route";
import { toggleTheme, useTheme } from "../theme/theme";
import { IconButton } from "../widgets/controls";
import { Prose } from "../widgets/layout";
import { Empty, Failure, Pending } from "../widgets/states";
import { hideTip, Tooltip } from "../widgets/tooltip";
import { useSections } from "./contents";
import { OpBar } from "./op-bar";
import { allPages, type Page } from "./pages";
import { Shortcuts } from "./shortcuts";
import { Sidebar } from "./sidebar";
import { TokenForm } from "./token-form";

const NO_CAPTURES: CaptureList = { roots: [], captures: [] };

function CopyLink() {
  const [copied, setCopied] = useState(false);
  const copy = async () => {
    const link = location.href.split(/[?#]/)[0] + linkHere({});
    try {
      await navigator.clipboard.writeText(link);
      setCopied(true);
      setTimeout(() => setCopied(false), 1500);
    } catch {
      // Browsers deny the clipboard to frames and to pages without HTTPS.
      prompt("The link to this view:", link);
    }
  };
  return (
    <IconButton
      icon={copied ? "check" : "link"}
      label="Copy the link to this view"
      onClick={() => void copy()}
    />
  );
}

function Body({ page, captures }: { page?: Page; captures: Query<CaptureList> }) {
  const { page: name, params } = useRoute();
  const [error, reset] = useErrorBoundary((caught) => console.error(caught)) as [
    Error | undefined,
    () => void,
  ];
  if (error) return <Failure error={error} retry={reset} />;
  if (name && !page) {
    return (
      <Empty title="There is no such page">
        {snapshot
          ? "An exported file has no timeline, HLO graph or diff."
          : "Choose one on the left."}
      </Empty>
    );
  }
  if (page && (page.needsCapture ? params.path : !page.listsCaptures || captures.data))
    return <page.View />;
  return <Pending error={captures.error} retry={captures.retry} />;
}

/** If the address names no capture, opens the only one, or else the list of runs or captures. */
function useDefaultPage(page: Page | undefined, list: CaptureList | undefined): void {
  const { page: name, params } = useRoute();
  const mayShowRuns = !name && !params.path && list?.captures.length === 0;
  const runs = useQuery<Answer>(mayShowRuns ? routeOf("runs", { path: params.under }) : null);
  useEffect(() => {
    if (runs.loading) return;
    if (name && (!page || params.path)) return;
    const path = params.path ?? snapshot?.path ?? list?.opening;
    if (path) go(name ? linkHere({ path }) : linkTo("overview", { path }), { replace: true });
    else if (runs.data?.tables.runs?.length) go(linkTo("runs"), { replace: true });
    else if (list && (!page || page.needsCapture)) go(linkTo("captures"), { replace: true });
  }, [name, page, params.path, list, runs.loading]);
}

function Shell({ analyses }: { analyses: readonly AnalysisSpec[] }) {
  const { page: name, params } = useRoute();
  const theme = useTheme();
  const [showsShortcuts, setShowsShortcuts] = useState(false);
  const all = useMemo(() => allPages(analyses), [analyses]);
  const page = all.find((candidate) => candidate.name === name);
  const { sections, loading } = useSections(all, page, params.path);
  const pages = sections.flatMap((section) => section.pages);
  // Listing the captures of a thousand runs would slow the pages that have no use for them.
  const unused = snapshot || (page && !page.needsCapture && !page.listsCaptures);
  const captures = useQuery<CaptureList>(
    unused ? null : routeOf("captures", { path: params.under }),
    page?.needsCapture ? 30_000 : 2000,
  );
  useDefaultPage(page, captures.data);

  const captureName = captures.data?.captures.find(({ path }) => path === params.path)?.name;
  useEffect(() => {
    const subject = page?.needsCapture
      ? (captureName ?? params.path)
      : params.run?.split("/").at(-1);
    document.title = [page?.title, subject, "Stepscope"].filter(Boolean).join(" · ");
    hideTip();
  }, [page, captureName, params.path, params.run]);

  useEffect(() => focusForScrolling(document.querySelector("main")), [page]);

  useKeys(({ key }) => {
    if (key === "?") setShowsShortcuts(true);
    else if (key === "t") toggleTheme();
    else if (key === "/") document.querySelector<HTMLElement>("main input[type=search]")?.focus();
    else if (key === "[" || key === "]") {
      const next = pages.at(
        (pages.findIndex((p) => p.name === (page?.parent ?? name)) + (key === "]" ? 1 : -1)) %
          pages.length,
      );
      if (next) go(linkTo(next.name));
    } else return false;
    return true;
  });

  return (
    <Captures.Provider value={captures.data ?? NO_CAPTURES}>
      <Sidebar {...{ sections, loading }} current={page} />
      <div class="workspace">
        <header class="top-bar">
          <h1>{page?.title}</h1>
          <p class="clip muted">
            <Prose>{page?.summary ?? ""}</Prose>
          </p>
          {snapshot && <span class="tag">Exported copy</span>}
          <CopyLink />
          <IconButton
            icon={theme === "dark" ? "sun" : "moon"}
            label="Switch between light and dark"
            onClick={toggleTheme}
          />
          <IconButton
            icon="keyboard"
            label="Keyboard and mouse"
            onClick={() => setShowsShortcuts(true)}
          />
        </header>
        {params.op && params.path && page?.needsCapture && (
          <OpBar key={params.path} listed={pages.map(({ name }) => name)} />
        )}
        <main
          tabIndex={-1}
          onScroll={hideTip}
          key={page?.needsCapture ? `${name} ${params.path}` : `${name} ${params.run}`}
          class={page?.fillsWindow ? "filling" : "flowing"}
        >
          <Body page={page} captures={captures} />
        </main>
      </div>
      <Tooltip />
      {showsShortcuts && <Shortcuts onClose={() => setShowsShortcuts(false)} />}
    </Captures.Provider>
  );
}

export function App() {
  const { data, error, retry } = useQuery<{ analyses: AnalysisSpec[] }>("analyses");
  if (error instanceof ApiError && error.status === 401) return <TokenForm />;
  if (!data) return <Pending error={error} retry={retry} />;
  return (
    <Catalog.Provider value={data.analyses}>
      <Shell analyses={data.analyses} />
    </Catalog.Provider>
  );
}
