import { useContext } from "preact/hooks";
import { Captures } from "../api/catalog";
import type { CaptureEntry } from "../api/types";
import { formatAge, formatCell, plural, UNKNOWN } from "../base/format";
import { NO_OP } from "../routing/chosen-op";
import { linkTo, linkToCapture, useParams } from "../routing/route";
import { SearchBox } from "../widgets/controls";
import { Card } from "../widgets/layout";
import { Empty } from "../widgets/states";
import { HostCapture } from "./capture-button";

const MAX_SHOWN = 500;

function CaptureRow({ capture, earlier }: { capture: CaptureEntry; earlier?: CaptureEntry }) {
  const { path, name, problem, modified_unix_s: modified } = capture;
  return (
    <tr aria-current={useParams().path === path || undefined}>
      <td>
        <a class="clip wide" href={linkToCapture("overview", path)} title={path}>
          {name ?? path}
        </a>
        {problem && (
          <span class="clip wide worse" title={problem}>
            {problem}
          </span>
        )}
      </td>
      <td class="number">{formatCell(capture.hosts, "integer")}</td>
      <td class="number">{formatCell(capture.bytes, "bytes")}</td>
      <td class="number">{modified === null ? UNKNOWN : formatAge(modified)}</td>
      <td class="row-links">
        <a href={linkToCapture("timeline", path)}>Timeline</a>
        {earlier && (
          <a href={linkTo("diff", { ...NO_OP, path, before: earlier.path, after: path })}>
            Compare
          </a>
        )}
      </td>
    </tr>
  );
}

function CaptureTable() {
  const { roots, captures } = useContext(Captures);
  const { find = "", under } = useParams();
  if (captures.length === 0) {
    return (
      <Empty title="No capture yet" icon="captures">
        Nothing under <code>{roots.join(", ")}</code> is a profile. Point{" "}
        <code>jax.profiler.trace</code>, PyTorch's profiler or <code>stepscope record</code> there,
        and it appears here by itself.
      </Empty>
    );
  }
  const found = captures.filter((capture) =>
    (capture.name ?? capture.path).toLowerCase().includes(find.toLowerCase()),
  );
  return (
    <Card
      title={plural(captures.length, "capture")}
      note={
        <>
          Under {roots.join(", ")}. New ones appear as they arrive.{" "}
          {under && <a href={linkTo("captures", { under: null })}>Show all</a>}
        </>
      }
      actions={<SearchBox label="Filter" />}
      flush
    >
      <div class="table-scroll">
        <table class="plain">
          <thead>
            <tr>
              <th>Capture</th>
              <th class="number">Hosts</th>
              <th class="number">Size</th>
              <th class="number">Written</th>
              <td />
            </tr>
          </thead>
          <tbody>
            {found.slice(0, MAX_SHOWN).map((capture, i) => (
              <CaptureRow key={capture.path} capture={capture} earlier={found[i + 1]} />
            ))}
          </tbody>
        </table>
      </div>
      {found.length === 0 && (
        <Empty title="No capture matches" icon="search">
          Clear the filter to see them all.
        </Empty>
      )}
      {found.length > MAX_SHOWN && (
        <footer class="note pager">
          The newest {MAX_SHOWN} are listed. Filter to find others.
        </footer>
      )}
    </Card>
  );
}

export function CapturesPage() {
  return (
    <div class="stack">
      <HostCapture />
      <CaptureTable />
    </div>
  );
}
