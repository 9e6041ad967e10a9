import { useEffect, useRef, useState } from "preact/hooks";
import { type Query, useAnalysis } from "../../api/query";
import { distinct, num, rowsOf, text } from "../../api/rows";
import type { Answer, Row } from "../../api/types";
import { formatMs } from "../../base/format";
import { go, type Params } from "../../routing/route";
import { Button, type Choice, Dropdown, IconButton } from "../../widgets/controls";
import { Icon } from "../../widgets/icons";
import { Card, Prose } from "../../widgets/layout";
import { type Change, hasChange, linkToChanges, valueOf } from "./changes";

const SELECTORS = ["kernel", "op", "scope", "range", "class"];
const CLASSES = ["compute", "communication", "copy"];
const BLANK: Change = { kind: "op", target: "", factor: "0.5" };

/** A link can hold a value that is not offered, and the list must still show it. */
const choicesOf = (offered: readonly string[], value: string) =>
  [...new Set([...offered, value])].map((name): Choice => [name, name]);

interface TextProps {
  label: string;
  value: string;
  placeholder?: string;
  /** Whether to report each key, and not only Enter or leaving the field. */
  eager: boolean;
  onChange: (value: string) => void;
}

function TextField({ label, value, placeholder, eager, onChange }: TextProps) {
  const [draft, setDraft] = useState(value);
  useEffect(() => setDraft(value), [value]);
  return (
    <input
      aria-label={label}
      placeholder={placeholder}
      spellcheck={false}
      value={eager ? value : draft}
      onInput={(event) => (eager ? onChange : setDraft)(event.currentTarget.value)}
      onChange={(event) => !eager && onChange(event.currentTarget.value)}
    />
  );
}

function Fields(props: {
  change: Change;
  kinds: readonly string[];
  fixes: readonly string[];
  isNew?: boolean;
  onChange: (change: Change) => void;
}) {
  const { change, isNew = false, onChange } = props;
  const { kind, target, factor } = change;
  const listOf = (kind: string) => (kind === "fix" ? props.fixes : kind === "class" && CLASSES);
  const listed = listOf(kind);
  const setKind = (next: string) => {
    const glob = listed ? (isNew ? "" : "*") : target;
    onChange({ kind: next, target: (listOf(next) || [])[0] ?? glob, factor });
  };
  const field = (name: "target" | "factor") => ({
    value: change[name],
    onChange: (value: string) => onChange({ ...change, [name]: value }),
  });
  return (
    <>
      <Dropdown
        label="Kind of change"
        value={kind}
        choices={choicesOf(props.kinds, kind)}
        onChange={setKind}
      />
      <span class="change-target">
        {listed ? (
          <Dropdown
            label={kind === "fix" ? "Finding" : "Class"}
            choices={choicesOf(listed, target)}
            {...field("target")}
          />
        ) : (
          <TextField
            label="Glob"
            placeholder="A name, with * for any text"
            eager={isNew}
            {...field("target")}
          />
        )}
      </span>
      <span class="change-factor" style={{ visibility: kind === "fix" ? "hidden" : undefined }}>
        <span class="muted">time ×</span>
        <TextField label="Factor" eager={isNew} {...field("factor")} />
      </span>
    </>
  );
}

/** Takes one change's rows of the table `changes`, which has one for each kind of step. */
function describeReach(rows: readonly Row[]): string {
  const times = rows.map((row) => {
    const time = formatMs(num(row, "selected_ms"));
    return row.kind === null ? time : `${time} a ${rows.length > 1 ? text(row, "kind") : ""} step`;
  });
  return times.length > 0 ? `Applies to ${times.join(", ")}` : "";
}

export function Editor(props: {
  changes: readonly Change[];
  options: Params;
  query: Query<Answer>;
}) {
  const { changes, query } = props;
  const findings = rowsOf(useAnalysis("report", props.options).data, "findings");
  const fixes = distinct(
    findings.filter((finding) => num(finding, "measured_ms") > 0),
    "code",
  );
  const [draft, setDraft] = useState(BLANK);
  const newRow = useRef<HTMLDivElement>(null);
  const applied = query.loading ? [] : rowsOf(query.data, "changes");
  const replace = (index: number, ...others: Change[]) =>
    go(linkToChanges(changes.flatMap((change, i) => (i === index ? others : [change]))));
  const remove = (index: number) => {
    replace(index);
    newRow.current?.querySelector("select")?.focus();
  };
  const add = () => {
    if (!draft.target) return;
    if (!hasChange(changes, draft)) go(linkToChanges([...changes, draft]));
    if (draft.kind !== "fix" && draft.kind !== "class") setDraft({ ...draft, target: "" });
  };
  return (
    <Card
      title="Changes"
      note="A factor of 0.5 halves the time of what is selected, and 0 removes it. A range is on the host. A fix removes the cause of a finding."
    >
      <div class="changes">
        {changes.map((change, i) => (
          <div class="change" role="group" aria-label={`Change ${i + 1}`}>
            <Fields
              change={change}
              kinds={change.kind === "fix" ? [] : SELECTORS}
              fixes={fixes}
              onChange={(edited) => replace(i, edited)}
            />
            <IconButton icon="close" label="Remove" onClick={() => remove(i)} />
            <span class="note">
              {describeReach(applied.filter((row) => row.value === valueOf(change)))}
            </span>
          </div>
        ))}
        <div
          class="change"
          role="group"
          aria-label="New change"
          ref={newRow}
          onKeyDown={({ key, target }) =>
            key === "Enter" && target instanceof HTMLInputElement && add()
          }
        >
          <Fields
            change={draft}
            kinds={fixes.length > 0 ? [...SELECTORS, "fix"] : SELECTORS}
            fixes={fixes}
            isNew
            onChange={setDraft}
          />
          <Button icon="plus" label="Add" disabled={!draft.target} onClick={add} />
        </div>
        {query.error && changes.length > 0 && (
          <div class="change-error" role="alert">
            <Icon name="warning" />
            <p>
              <Prose>{query.error.message}</Prose>
            </p>
            <Button label="Try again" onClick={query.retry} />
          </div>
        )}
      </div>
    </Card>
  );
}
