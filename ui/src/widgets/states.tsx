import type { ComponentChildren } from "preact";
import { ApiError } from "../api/client";
import type { Query } from "../api/query";
import type { Answer } from "../api/types";
import { Button } from "./controls";
import { Icon, type IconName } from "./icons";
import { Caveats, Prose } from "./layout";

export function Empty(props: { title: string; icon?: IconName; children?: ComponentChildren }) {
  return (
    <div class="state">
      <Icon name={props.icon ?? "info"} />
      <h3>{props.title}</h3>
      {props.children && <p>{props.children}</p>}
    </div>
  );
}

export function Loading({ fractionRead }: { fractionRead?: number | null }) {
  return (
    <div class="state loading" role="status">
      <div class="spinner" />
      <p>
        {fractionRead == null
          ? "Working…"
          : `Reading the capture: ${Math.floor(fractionRead * 100)}%`}
      </p>
      {fractionRead != null && <progress value={fractionRead} />}
    </div>
  );
}

const ADVICE = new Map([
  [
    0,
    [
      "The server cannot be reached",
      "Check that `stepscope serve` still runs, and any tunnel to it.",
    ],
  ],
  [400, ["An option is not valid", "Change it above, or clear it."]],
  [401, ["A token is needed", ""]],
  [403, ["This is not served", ""]],
  [404, ["Not found", ""]],
  [409, ["The capture has changed", ""]],
]);

export function Failure({ error, retry }: { error: Error; retry?: () => void }) {
  const status = error instanceof ApiError ? error.status : -1;
  const [title, advice = ""] = ADVICE.get(status) ?? ["This could not be shown"];
  return (
    <div class="state failure" role="alert">
      <Icon name="warning" />
      <h3>{title}</h3>
      <p>{status !== 0 && <Prose>{error.message}</Prose>}</p>
      <p>
        <Prose>{advice}</Prose>
      </p>
      {retry && <Button label="Try again" onClick={retry} />}
    </div>
  );
}

/** Stands in for an answer that has not arrived, or that failed. */
export function Pending({ error, retry, fractionRead }: Partial<Query<unknown>>) {
  return error ? <Failure error={error} retry={retry} /> : <Loading fractionRead={fractionRead} />;
}

/** Shows a spinner, a failure or the content. During a reload, the old content stays, faded. */
export function Await<T>(props: { query: Query<T>; children: (data: T) => ComponentChildren }) {
  const { data, loading } = props.query;
  if (data === undefined) return <Pending {...props.query} />;
  return (
    <div class="stack" aria-busy={loading}>
      {props.children(data)}
    </div>
  );
}

/** Like `Await`, with the answer's caveats above the content. */
export function AwaitAnswer(props: {
  query: Query<Answer>;
  children: (answer: Answer) => ComponentChildren;
}) {
  return (
    <Await query={props.query}>
      {(answer) => [<Caveats caveats={answer.caveats} />, props.children(answer)]}
    </Await>
  );
}
