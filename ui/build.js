// Writes dist/: the viewer as one self-contained page, and Graphviz as a web worker.

import { createHash } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { build } from "esbuild";

/** A package's licence as a comment, which goes at the top of the bundle that includes it. */
async function notice(name) {
  const licence = await readFile(`node_modules/${name}/LICENSE`, "utf8");
  return `/* Includes ${name}.\n\n${licence.replaceAll("*/", "").replaceAll("\r", "")}*/\n`;
}

async function bundle(entry, ...included) {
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
  return (await Promise.all(included.map(notice))).join("") + outputFiles[0].text;
}

const digest = (text) => createHash("sha256").update(text).digest("base64");

const [script, style, worker, template] = await Promise.all([
  bundle("src/main.tsx", "preact", "uplot"),
  bundle("src/main.css", "@fontsource-variable/inter"),
  bundle("src/hlo/graph-worker.ts", "@hpcc-js/wasm-graphviz"),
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
