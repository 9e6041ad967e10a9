import type { Route } from "./route";

const PAGES_BY_TOOL: Readonly<Record<string, string>> = {
  overview_page: "overview",
  trace_viewer: "timeline",
  op_profile: "ops",
  hlo_stats: "ops",
  framework_op_stats: "ops",
  kernel_stats: "kernels",
  roofline_model: "roofline",
  memory_viewer: "memory",
  memory_profile: "memory",
  graph_viewer: "hlo",
  pod_viewer: "collectives",
  megascale_stats: "megascale",
  input_pipeline_analyzer: "input",
  inference_profile: "inference",
  perf_counters: "counters",
  utilization_viewer: "counters",
};

/** XProf names a run "JOB/SESSION", for JOB/plugins/profile/SESSION under the log directory. */
function folderOfRun(run: string): string {
  const parts = run.split("/");
  return [...parts.slice(0, -1), "plugins", "profile", ...parts.slice(-1)].join("/");
}

/** Translates XProf's page parameters, and the links of `stepscope runs urls`, into a route. */
export function fromXprofAddress(search: URLSearchParams): Pick<Route, "page" | "params"> {
  const [folder, run] = [search.get("run_path"), search.get("run")];
  // XProf's `run` is a relative name, whereas `runs urls` gives a whole path.
  if (run && !folder && /^(\/|\w+:\/\/)/.test(run)) return { page: "run", params: { run } };
  const ofRun = run && (folder ? `${folder}/${run}` : folderOfRun(run));
  const path = search.get("session_path") ?? search.get("path") ?? ofRun ?? undefined;
  const tool = (search.get("tag") ?? search.get("tool") ?? "").replace(/[@^#]$/, "");
  const page = Object.hasOwn(PAGES_BY_TOOL, tool) ? PAGES_BY_TOOL[tool] : undefined;
  return { page: page ?? (path ? "overview" : ""), params: { path, under: folder ?? undefined } };
}
