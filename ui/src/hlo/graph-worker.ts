// Runs Graphviz in a worker. It answers with JSON, not SVG, so that no name is parsed as markup.

import { Graphviz } from "@hpcc-js/wasm-graphviz";

const loading = Graphviz.load();

addEventListener("message", ({ data }: MessageEvent<string>) => {
  loading
    .then((graphviz) => postMessage({ json: graphviz.layout(data, "json", "dot") }))
    .catch((error: unknown) => postMessage({ error: String(error) }));
});
