// Lays out DOT away from the page's thread. The answer is Graphviz's JSON, never markup.

import { Graphviz } from "@hpcc-js/wasm-graphviz";

const loading = Graphviz.load();

addEventListener("message", ({ data }: MessageEvent<string>) => {
  loading
    .then((graphviz) => postMessage({ json: graphviz.layout(data, "json", "dot") }))
    .catch((error: unknown) => postMessage({ error: String(error) }));
});
