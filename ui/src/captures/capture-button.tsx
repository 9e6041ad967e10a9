// The capture button, for an active run and for the profiler servers in `--capture-hosts`.

import { useEffect, useState } from "preact/hooks";
import { getJson, routeOf } from "../api/client";
import { useQuery } from "../api/query";
import { rowsOf, text } from "../api/rows";
import type { Answer } from "../api/types";
import { toggleItem } from "../base/collections";
import { Store } from "../base/store";
import { linkToCapture, type Patch } from "../routing/route";
import { Button, type Choice, Dropdown } from "../widgets/controls";
import { Card, CaveatList, Prose } from "../widgets/layout";

interface CaptureSettings {
  enabled: boolean;
  hosts: string[];
  output: string | null;
}

/** A capture that the user started. It is still under way if it has no answer and no error. */
interface Attempt {
  answer?: Answer;
  error?: Error;
}

/** By the run's path, or "" for profiler servers. They outlive a page, as captures take minutes. */
const attempts = new Store<ReadonlyMap<string, Attempt>>(new Map());

const STORAGE_KEY = `stepscope captures ${location.pathname}`;
/** The server keeps a reply for longer than this. Asking after that would take a second capture. */
const RESUMES_WITHIN_MS = 20_000;
/** The routes of the captures that are under way, by subject. */
const pending = new Map<string, string>();

// Leaving the page breaks its requests, so they are noted before that.
addEventListener("beforeunload", () => {
  if (pending.size > 0)
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify([Date.now(), [...pending]]));
});

function follow(subject: string, route: string): void {
  const note = (next: Attempt) => attempts.set(new Map(attempts.value).set(subject, next));
  pending.set(subject, route);
  note({});
  void getJson<Answer>(route, { method: "POST" })
    .then(
      (answer) => note({ answer }),
      (error: Error) => note({ error }),
    )
    .finally(() => pending.delete(subject));
}

/** Carries the captures that are under way across a reload. The same request joins the first. */
function resumeCaptures(): void {
  let stored = "[0, []]";
  try {
    stored = sessionStorage.getItem(STORAGE_KEY) ?? stored;
    sessionStorage.removeItem(STORAGE_KEY);
  } catch {
    // A sandboxed frame has no storage, and the page works without it.
  }
  const [left, routes] = JSON.parse(stored) as [number, [string, string][]];
  if (Date.now() - left < RESUMES_WITHIN_MS) routes.forEach((entry) => follow(...entry));
}

function useAttempt(subject: string) {
  const attempt = attempts.use().get(subject);
  useEffect(resumeCaptures, []);
  // The server merges identical requests, so a random id makes each click a new capture.
  const start = (route: string, patch: Patch) =>
    follow(subject, routeOf(route, { ...patch, id: Math.random().toString(36).slice(2) }));
  return { attempt, busy: !!attempt && !attempt.answer && !attempt.error, start };
}

function Stored({ answer }: { answer: Answer }) {
  const ofRun = rowsOf(answer, "captures")[0];
  const path = text(ofRun, "path") || text(rowsOf(answer, "hosts")[0], "capture");
  return (
    <>
      {ofRun?.state === "external" ? (
        <p>Captured. Nsight Systems holds the events.</p>
      ) : (
        <p>
          Stored as {path.split("/").at(-1)}.{" "}
          <a href={linkToCapture("overview", path)}>Open the capture</a>
        </p>
      )}
      <CaveatList caveats={answer.caveats} />
    </>
  );
}

function Outcome({ attempt, waiting }: { attempt?: Attempt; waiting: string }) {
  if (!attempt) return null;
  if (attempt.error) {
    return (
      <p class="capture-outcome worse" role="alert">
        <Prose>{attempt.error.message}</Prose>
      </p>
    );
  }
  return (
    <div class="capture-outcome" role="status">
      {attempt.answer ? <Stored answer={attempt.answer} /> : <p class="muted">{waiting}</p>}
    </div>
  );
}

function CaptureForm(props: {
  units: readonly string[];
  busy: boolean;
  disabled?: boolean;
  onStart: (extent: Patch) => void;
}) {
  const [unit, setUnit] = useState(props.units[0] ?? "");
  const choices = props.units.map((name): Choice => [name, name]);
  const inSteps = unit === "steps";
  const [typed, setTyped] = useState<string>();
  const length = typed ?? (inSteps ? "3" : "2");
  const submit = (event: Event) => {
    event.preventDefault();
    props.onStart({ [unit]: length });
  };
  return (
    <form class="toolbar capture-form" onSubmit={submit}>
      <label class="field">
        <span>For</span>
        <input
          type="number"
          aria-label="Length of the capture"
          required
          min={inSteps ? 1 : 0.001}
          max={inSteps ? 10_000 : 600}
          step={inSteps ? 1 : "any"}
          value={length}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        {choices.length === 1 ? (
          <span>{unit}</span>
        ) : (
          <Dropdown label="Unit" value={unit} choices={choices} onChange={setUnit} />
        )}
      </label>
      <Button
        class="button primary"
        icon="record"
        label={props.busy ? "Capturing…" : "Capture"}
        disabled={props.busy || props.disabled}
      />
    </form>
  );
}

/** Returns the capture form for a run's heading, and the status of its last capture. */
export function useRunCapture(path: string, active: boolean) {
  const settings = useQuery<CaptureSettings>("capture").data;
  const { attempt, busy, start } = useAttempt(path);
  const form = settings?.enabled ? (
    <CaptureForm
      units={["steps", "seconds"]}
      busy={busy}
      onStart={(extent) => start("capture/run", { path, ...extent })}
    />
  ) : (
    settings && <span class="muted">Capturing is switched off on this server.</span>
  );
  return {
    form: active && form,
    outcome: <Outcome attempt={attempt} waiting="Waiting for the job to record and store it." />,
  };
}

export function HostCapture() {
  const { hosts = [], output } = useQuery<CaptureSettings>("capture").data ?? {};
  const [leftOut, setLeftOut] = useState<readonly string[]>([]);
  const { attempt, busy, start } = useAttempt("");
  if (hosts.length === 0) return null;
  const chosen = hosts.filter((host) => !leftOut.includes(host));
  const form = (
    <CaptureForm
      units={["seconds"]}
      busy={busy}
      disabled={chosen.length === 0}
      onStart={(extent) =>
        start("capture/hosts", { host: leftOut.length > 0 ? chosen : null, ...extent })
      }
    />
  );
  return (
    <Card title="Profiler servers" note={`Captured together, into ${output}.`} actions={form}>
      <div class="toolbar">
        {hosts.map((host) => (
          <Button
            key={host}
            label={host}
            aria-pressed={chosen.includes(host)}
            onClick={() => setLeftOut(toggleItem(leftOut, host))}
          />
        ))}
      </div>
      <Outcome attempt={attempt} waiting="The hosts are recording." />
    </Card>
  );
}
