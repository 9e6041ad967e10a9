import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { AnalysisSpec, CaptureList } from "./types";

export const Catalog = createContext<readonly AnalysisSpec[]>([]);
export const Captures = createContext<CaptureList>({ roots: [], captures: [] });

export function useSpec(analysis: string): AnalysisSpec | undefined {
  return useContext(Catalog).find((spec) => spec.name === analysis);
}
