// Which pages the sidebar lists for a capture, and under which question.

import { routeOf } from "../api/client";
import { useQuery } from "../api/query";
import type { Page } from "./pages";

/** Runs and captures come first, under no heading. A page that is not named here comes last. */
const QUESTIONS: [question: string, pages: string][] = [
  ["", "runs captures"],
  ["Why is it slow?", "overview what-if timeline steps critical-path diagnose"],
  ["What runs?", "ops layers kernels roofline hlo source programs devices counters"],
  ["What does it wait for?", "collectives input compile megascale"],
  ["Why does it die?", "memory hang"],
  ["How does it serve?", "inference"],
  ["What changed?", "diff"],
];
const LAST_QUESTION = "What else is in it?";

/** Almost every capture has these, so they are listed before the server has said what it has. */
const USUAL = ["overview", "what-if", "timeline", "ops", "sql"];

export interface Section {
  question: string;
  pages: Page[];
}

export function useSections(pages: readonly Page[], current: Page | undefined, path?: string) {
  const { data, loading, error } = useQuery<{ empty: string[] }>(
    path ? routeOf("contents", { path }) : null,
  );
  const empty = loading ? undefined : data?.empty;
  const isListed = ({ name, needsCapture }: Page) =>
    !needsCapture ||
    name === current?.name ||
    !!error ||
    (empty ? !empty.includes(name === "timeline" ? "events" : name) : USUAL.includes(name));
  const listed = pages.filter((page) => !page.parent && isListed(page));
  const named = QUESTIONS.map(([question, names]): Section => ({
    question,
    pages: names.split(" ").flatMap((name) => listed.filter((page) => page.name === name)),
  }));
  const rest = listed.filter((page) => !named.some((section) => section.pages.includes(page)));
  const sections = [...named, { question: LAST_QUESTION, pages: rest }];
  return { sections: sections.filter((section) => section.pages.length > 0), loading };
}
