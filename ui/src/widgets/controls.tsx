import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { setParams, useParams } from "../routing/route";
import { Icon, type IconName } from "./icons";

export function IconButton(props: {
  icon: IconName;
  label: string;
  onClick: () => void;
  disabled?: boolean;
  pressed?: boolean;
}) {
  return (
    <button
      class="icon-button"
      title={props.label}
      aria-label={props.label}
      aria-pressed={props.pressed}
      disabled={props.disabled}
      onClick={props.onClick}
    >
      <Icon name={props.icon} />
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

export function Select(props: ChoiceProps & { hint?: string }) {
  const { label, choices, value, hint } = props;
  return (
    <label class="field" title={hint}>
      <span>{label}</span>
      <select
        aria-label={label}
        value={value}
        onChange={(e) => choose(props, e.currentTarget.value)}
      >
        {choices.map(([key, name]) => (
          <option key={key} value={key}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Toggle(props: {
  label: string;
  on: boolean;
  onChange: (on: boolean) => void;
  hint?: string;
}) {
  return (
    <button
      class="button"
      title={props.hint}
      aria-pressed={props.on}
      onClick={() => props.onChange(!props.on)}
    >
      {props.label}
    </button>
  );
}

/** A toggle whose state is a parameter of the address. */
export function Flag({ param, ...props }: { label: string; param: string; hint?: string }) {
  const on = !!useParams()[param];
  return <Toggle {...props} on={on} onChange={() => setParams({ [param]: on ? null : 1 })} />;
}

export function SearchBox(props: {
  label: string;
  value: string;
  onInput: (value: string) => void;
  onEnter?: (backward: boolean) => void;
}) {
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        placeholder={props.label}
        aria-label={props.label}
        spellcheck={false}
        value={props.value}
        onInput={(event) => props.onInput(event.currentTarget.value)}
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
  const [open, setOpen] = useState(false);
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!open) return;
    const dismiss = (event: Event) => setOpen(!!ref.current?.contains(event.target as Node));
    addEventListener("pointerdown", dismiss);
    return () => removeEventListener("pointerdown", dismiss);
  }, [open]);
  return (
    <div class="popover-anchor" ref={ref} onKeyDown={(e) => e.key === "Escape" && setOpen(false)}>
      <button class="button" aria-expanded={open} onClick={() => setOpen(!open)}>
        <Icon name={props.icon} />
        {props.label}
      </button>
      {open && <div class="popover">{props.children}</div>}
    </div>
  );
}
