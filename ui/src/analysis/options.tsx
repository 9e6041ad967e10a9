import type { ComponentChildren } from "preact";
import { useSpec } from "../api/catalog";
import { snapshot } from "../api/client";
import type { OptionSpec } from "../api/types";
import { titleOf } from "../base/format";
import { useParams } from "../routing/route";
import { Flag, Select, TextField } from "../widgets/controls";

export const STEP_OPTIONS = ["steps", "kind", "phase"];
export const PEAK_OPTIONS = ["peak-flops", "peak-bandwidth"];

const EXAMPLES = new Map([
  ["top", "rows"],
  ["steps", "all, or 10:15"],
  ["kind", "any"],
  ["peak-flops", "e.g. 312T"],
  ["peak-bandwidth", "e.g. 1555G"],
]);

function Option({ option }: { option: OptionSpec }) {
  const { name, meaning, choices } = option;
  const value = useParams()[name] ?? "";
  const label = titleOf(name);
  if (option.value_name === null) return <Flag label={label} title={meaning} param={name} />;
  if (choices.length === 0) {
    const example = EXAMPLES.get(name) ?? option.value_name.toLowerCase();
    return <TextField {...{ label, example }} param={name} hint={meaning} />;
  }
  // `by` and `side` default to their first choice. The other options default to "any".
  const groups = name === "by" || name === "side";
  const listed = choices.map(
    (choice, i) => [groups && i === 0 ? "" : choice, choice.replace("-", " ")] as const,
  );
  return (
    <Select
      label={label}
      hint={meaning}
      value={value}
      choices={groups ? listed : [["", "any"], ...listed]}
      param={name}
    />
  );
}

/** Controls for an analysis's declared options. Their values are in the address. */
export function Options(props: {
  analysis: string;
  names: readonly string[];
  children?: ComponentChildren;
}) {
  const declared = useSpec(props.analysis)?.options ?? [];
  const offered = snapshot
    ? props.names.filter((name) => name === "by" || name === "side")
    : props.names;
  const options = offered.flatMap((name) => declared.filter((option) => option.name === name));
  if (options.length === 0 && !props.children) return null;
  return (
    <div class="toolbar">
      {props.children}
      {options.map((option) => (
        <Option key={option.name} option={option} />
      ))}
    </div>
  );
}
