// The capture button, for a live run and for the profiler servers that were listed at the start.

import { useState } from "preact/hooks";
import { Toggle } from "../components/controls";
import { Icon } from "../components/icons";
import { Card, CaveatList } from "../components/layout";
import { Prose } from "../components/prose";
import { getJson, routeOf } from "../lib/api";
import { useQuery } from "../lib/query";
import { linkToCapture, type Patch } from "../lib/route";
import { rowsOf, text } from "../lib/rows";
import { Store } from "../lib/store";
import type { Answer } from "../lib/types";

interface Capturing {
  enabled: boolean;
  hosts: string[];
  output: string | null;
}

/** With neither, it is under way. */
interface Attempt {
  answer?: Answer;
  error?: Error;
}

/** By what was asked. They outlive the page, since a capture can take minutes. */
const attempts = new Store<ReadonlyMap<string, Attempt>>(new Map());

function useAttempt(subject: string) {
  const attempt = attempts.use().get(subject);
  const note = (next: Attempt) => attempts.set(new Map(attempts.value).set(subject, next));
  const start = (route: string, patch: Patch) => {
    note({});
    // The server joins requests that are alike, so the id keeps this click from an earlier one.
    const id = Math.random().toString(36).slice(2);
    getJson<Answer>(routeOf(route, { ...patch, id }), { method: "POST" }).then(
      (answer) => note({ answer }),
      (error: Error) => note({ error }),
    );
  };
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
        {props.units.length === 1 ? (
          <span>{unit}</span>
        ) : (
          <select aria-label="Unit" value={unit} onChange={(e) => setUnit(e.currentTarget.value)}>
            {props.units.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
      </label>
      <button class="button primary" disabled={props.busy || props.disabled}>
        <Icon name="record" />
        {props.busy ? "Capturing…" : "Capture"}
      </button>
    </form>
  );
}

/** The form for the run's heading, and what came of it. */
export function useRunCapture(path: string, active: boolean) {
  const capturing = useQuery<Capturing>("capture").data;
  const { attempt, busy, start } = useAttempt(path);
  const form = capturing?.enabled ? (
    <CaptureForm
      units={["steps", "seconds"]}
      busy={busy}
      onStart={(extent) => start("capture/run", { path, ...extent })}
    />
  ) : (
    capturing && <span class="muted">Capturing is switched off on this server.</span>
  );
  return {
    form: active && form,
    outcome: <Outcome attempt={attempt} waiting="Waiting for the job to record and store it." />,
  };
}

export function HostCapture() {
  const { hosts = [], output } = useQuery<Capturing>("capture").data ?? {};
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
          <Toggle
            key={host}
            label={host}
            on={chosen.includes(host)}
            onChange={(on) =>
              setLeftOut(on ? leftOut.filter((h) => h !== host) : [...leftOut, host])
            }
          />
        ))}
      </div>
      <Outcome attempt={attempt} waiting="The hosts are recording." />
    </Card>
  );
}
