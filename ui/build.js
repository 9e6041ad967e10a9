// Writes dist/: the viewer as one page, which needs nothing else, and Graphviz as a worker.

import { createHash } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { build } from "esbuild";

async function bundle(entry) {
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    minify: true,
    write: false,
    target: ["es2022", "chrome111", "firefox115", "safari16.4"],
    charset: "utf8",
    loader: { ".woff2": "dataurl" },
    logLevel: "warning",
  });
  return outputFiles[0].text;
}

const digest = (text) => createHash("sha256").update(text).digest("base64");

const [script, style, worker, template] = await Promise.all([
  bundle("src/main.tsx"),
  bundle("src/style/index.css"),
  bundle("src/hlo/graph-worker.ts"),
  readFile("src/index.html", "utf8"),
]);
const parts = {
  "SCRIPT-HASH": digest(script),
  "<!-- style -->": `<style>${style}</style>`,
  "<!-- script -->": `<script>${script}</script>`,
};
const page = template.replace(new RegExp(Object.keys(parts).join("|"), "g"), (key) => parts[key]);

await mkdir("dist", { recursive: true });
await writeFile("dist/graph-worker.js", worker);
await writeFile(
  "dist/hash.h",
  `[[maybe_unused]] constexpr auto kHash = "${digest(page + worker)}";\n`,
);
await writeFile("dist/index.html", page);
