import type { ComponentChildren } from "preact";
import type { Caveat } from "../api/types";
import { formatCount, plural } from "../base/format";
import { Icon } from "./icons";

/** Shows a message from the program, with its `quoted` parts as code. */
export function Prose({ children }: { children: string }) {
  return <>{children.split("`").map((part, i) => (i % 2 === 1 ? <code>{part}</code> : part))}</>;
}

export function Card(props: {
  title: string;
  /** What its figures are of, such as "steady steps". */
  covers?: string;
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
          <h2>
            {props.title} {props.covers && <span class="tag covers">{props.covers}</span>}
          </h2>
          {props.note && <p class="note">{props.note}</p>}
        </div>
        {props.actions && <div class="toolbar">{props.actions}</div>}
      </header>
      <div class={props.flush ? undefined : "card-body"}>{props.children}</div>
    </section>
  );
}

export function Stat(props: { label: string; value: string; note?: string; hint?: string }) {
  return (
    <div class="stat" role="group" aria-label={props.label} title={props.hint}>
      <span class="stat-label note">{props.label}</span>
      <strong class="clip" title={props.value}>
        {props.value}
      </strong>
      {props.note && <span class="stat-note note">{props.note}</span>}
    </div>
  );
}

export type Figure = readonly [label: string, value: string, note?: string, hint?: string];

/** A row of figures, which leaves out those that are false. */
export function Stats({ figures }: { figures: readonly (Figure | false)[] }) {
  const shown = figures.filter((figure) => figure !== false);
  return (
    <div class="stats">
      {shown.map(([label, value, note, hint]) => (
        <Stat {...{ label, value, note, hint }} />
      ))}
    </div>
  );
}

export function Legend({ items }: { items: readonly (readonly [name: string, color: string])[] }) {
  return (
    <div class="note legend">
      {items.map(([name, color]) => (
        <span key={name}>
          <i class="swatch" style={{ background: color }} />
          {name}
        </span>
      ))}
    </div>
  );
}

type Fact = readonly [label: ComponentChildren, value: ComponentChildren];

/** A list of labelled values, which leaves out the empty ones. */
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
            {caveat.count > 1 && ` × ${formatCount(caveat.count)}`}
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
