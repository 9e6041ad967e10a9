import type { ButtonHTMLAttributes, ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { useWindowEvent } from "../base/hooks";
import { setParams, useParams } from "../routing/route";
import { Icon, type IconName } from "./icons";

type ButtonProps = ButtonHTMLAttributes & { label: string; icon?: IconName };

export function Button({ label, icon, ...attributes }: ButtonProps) {
  return (
    <button class="button" {...attributes}>
      {icon && <Icon name={icon} />}
      {label}
    </button>
  );
}

export function IconButton({ label, icon, ...attributes }: ButtonProps & { icon: IconName }) {
  return (
    <button class="icon-button" title={label} aria-label={label} {...attributes}>
      <Icon name={icon} />
    </button>
  );
}

export type Choice = readonly [value: string, label: string];

interface ChoiceProps {
  label: string;
  choices: readonly Choice[];
  value: string;
  /** The parameter of the address that a choice sets, unless there is an `onChange`. */
  param?: string;
  onChange?: (value: string) => void;
}

const choose = ({ onChange, param = "" }: ChoiceProps, value: string) =>
  onChange ? onChange(value) : setParams({ [param]: value });

export function Segmented(props: ChoiceProps) {
  return (
    <div class="segmented" role="group" aria-label={props.label}>
      {props.choices.map(([key, name]) => (
        <button key={key} aria-pressed={key === props.value} onClick={() => choose(props, key)}>
          {name}
        </button>
      ))}
    </div>
  );
}

/** A `Select` whose label only screen readers get. */
export function Dropdown(props: ChoiceProps & { title?: string }) {
  const { label, choices, value, title } = props;
  const onChange = (event: { currentTarget: HTMLSelectElement }) =>
    choose(props, event.currentTarget.value);
  return (
    <select aria-label={label} {...{ value, title, onChange }}>
      {choices.map(([key, name]) => (
        <option key={key} value={key}>
          {name}
        </option>
      ))}
    </select>
  );
}

export function Select(props: ChoiceProps & { hint?: string }) {
  return (
    <label class="field" title={props.hint}>
      <span>{props.label}</span>
      <Dropdown {...props} />
    </label>
  );
}

/** A field whose text becomes a parameter of the address, on Enter or on leaving it. */
export function TextField(props: {
  label: string;
  param: string;
  example: string;
  hint?: string;
  wide?: boolean;
}) {
  const value = useParams()[props.param] ?? "";
  const [draft, setDraft] = useState(value);
  useEffect(() => setDraft(value), [value]);
  return (
    <label class="field" title={props.hint}>
      <span>{props.label}</span>
      <input
        value={draft}
        placeholder={props.example}
        style={props.wide ? { width: 220 } : undefined}
        spellcheck={false}
        onInput={(event) => setDraft(event.currentTarget.value)}
        onChange={(event) => setParams({ [props.param]: event.currentTarget.value.trim() })}
      />
    </label>
  );
}

/** A toggle whose state is a parameter of the address. */
export function Flag({ param, ...props }: { label: string; param: string; title?: string }) {
  const on = !!useParams()[param];
  const toggle = () => setParams({ [param]: on ? null : 1 });
  return <Button {...props} aria-pressed={on} onClick={toggle} />;
}

/** By default, its text is the parameter `find` of the address. */
export function SearchBox(props: {
  label: string;
  value?: string;
  onInput?: (value: string) => void;
  onEnter?: (backward: boolean) => void;
}) {
  const { find = "" } = useParams();
  const { value = find, onInput = (find) => setParams({ find }) } = props;
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        placeholder={props.label}
        aria-label={props.label}
        spellcheck={false}
        value={value}
        onInput={(event) => onInput(event.currentTarget.value)}
        onKeyDown={(event) => {
          if (event.key === "Enter") props.onEnter?.(event.shiftKey);
          if (event.key === "Escape") event.currentTarget.blur();
        }}
      />
    </label>
  );
}

export function ZoomButtons(props: {
  onZoom: (direction: 1 | -1) => void;
  fitLabel: string;
  onFit: () => void;
}) {
  return (
    <div class="button-group">
      <IconButton icon="minus" label="Zoom out" onClick={() => props.onZoom(-1)} />
      <IconButton icon="plus" label="Zoom in" onClick={() => props.onZoom(1)} />
      <IconButton icon="fit" label={props.fitLabel} onClick={props.onFit} />
    </div>
  );
}

/** Pages count from 1. `noun` completes the buttons' labels, as in "Next page". */
export function Pager(props: {
  page: number;
  pages: number;
  noun: string;
  onPage: (page: number) => void;
  children: ComponentChildren;
}) {
  const { page, pages, noun, onPage } = props;
  return (
    <footer class="note pager">
      <span>{props.children}</span>
      <IconButton
        icon="left"
        label={`Previous ${noun}`}
        disabled={page <= 1}
        onClick={() => onPage(page - 1)}
      />
      <IconButton
        icon="right"
        label={`Next ${noun}`}
        disabled={page >= pages}
        onClick={() => onPage(page + 1)}
      />
    </footer>
  );
}

export function Popover(props: { icon: IconName; label: string; children: ComponentChildren }) {
  const { icon, label } = props;
  const [open, setOpen] = useState(false);
  const ref = useRef<HTMLDivElement>(null);
  useWindowEvent("pointerdown", ({ target }) => {
    if (!ref.current?.contains(target as Node)) setOpen(false);
  });
  return (
    <div class="popover-anchor" ref={ref} onKeyDown={(e) => e.key === "Escape" && setOpen(false)}>
      <Button icon={icon} label={label} aria-expanded={open} onClick={() => setOpen(!open)} />
      {open && <div class="popover">{props.children}</div>}
    </div>
  );
}
