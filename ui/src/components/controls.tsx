import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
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
  onChange: (value: string) => void;
}

export function Segmented({ label, choices, value, onChange }: ChoiceProps) {
  return (
    <div class="segmented" role="group" aria-label={label}>
      {choices.map(([key, name]) => (
        <button key={key} aria-pressed={key === value} onClick={() => onChange(key)}>
          {name}
        </button>
      ))}
    </div>
  );
}

export function Select({ label, choices, value, onChange, hint }: ChoiceProps & { hint?: string }) {
  return (
    <label class="field" title={hint}>
      <span>{label}</span>
      <select aria-label={label} value={value} onChange={(e) => onChange(e.currentTarget.value)}>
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
