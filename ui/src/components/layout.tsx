import type { ComponentChildren } from "preact";
import { plural } from "../lib/format";
import type { Caveat } from "../lib/types";
import { Icon } from "./icons";
import { Prose } from "./prose";

export function Card(props: {
  title: string;
  note?: ComponentChildren;
  actions?: ComponentChildren;
  /** The content reaches the card's edges. */
  flush?: boolean;
  children: ComponentChildren;
}) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <div class="card-title">
          <h2>{props.title}</h2>
          {props.note && <p>{props.note}</p>}
        </div>
        {props.actions && <div class="toolbar">{props.actions}</div>}
      </header>
      <div class={props.flush ? "card-body flush" : "card-body"}>{props.children}</div>
    </section>
  );
}

export function Stat(props: { label: string; value: string; note?: string; hint?: string }) {
  return (
    <div class="stat" role="group" aria-label={props.label} title={props.hint}>
      <span class="stat-label">{props.label}</span>
      <strong title={props.value}>{props.value}</strong>
      {props.note && <span class="stat-note">{props.note}</span>}
    </div>
  );
}

export function Legend({ items }: { items: readonly (readonly [name: string, color: string])[] }) {
  return (
    <div class="legend">
      {items.map(([name, color]) => (
        <span key={name}>
          <i class="swatch" style={{ background: color }} />
          {name}
        </span>
      ))}
    </div>
  );
}

export type Fact = readonly [label: string, value: ComponentChildren];

/** Leaves out those without a value. */
export function Facts({ facts }: { facts: readonly Fact[] }) {
  return (
    <dl class="facts">
      {facts.map(
        ([label, value]) =>
          value != null &&
          value !== "" &&
          value !== false && (
            <>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </>
          ),
      )}
    </dl>
  );
}

export function CaveatList({ caveats }: { caveats: readonly Caveat[] }) {
  return (
    <ul class="caveat-list">
      {caveats.map((caveat) => (
        <li>
          <span class="tag">
            {caveat.code}
            {caveat.count > 1 && ` × ${caveat.count.toLocaleString("en-US")}`}
          </span>
          <span>
            <Prose>{caveat.message}</Prose>
          </span>
        </li>
      ))}
    </ul>
  );
}

export function Caveats({ caveats }: { caveats: readonly Caveat[] }) {
  if (caveats.length === 0) return null;
  return (
    <details class="caveats">
      <summary>
        <Icon name="info" />
        <b>{plural(caveats.length, "caveat")}</b>
        <span>{caveats.map((caveat) => caveat.message.replaceAll("`", "")).join(" ")}</span>
        <Icon name="down" />
      </summary>
      <CaveatList caveats={caveats} />
    </details>
  );
}
