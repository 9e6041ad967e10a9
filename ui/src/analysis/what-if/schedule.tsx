import { useMemo, useRef, useState } from "preact/hooks";
import { distinct, num, text } from "../../api/rows";
import type { Row } from "../../api/types";
import { clamp, maxBy, maxOf } from "../../base/collections";
import { formatMs, formatMsTick, roundStep, titleOf } from "../../base/format";
import { useSize } from "../../base/hooks";
import { partColor, PARTS } from "../../theme/colors";
import { Legend } from "../../widgets/layout";
import { hideTip, showTip, type Tip, withTip } from "../../widgets/tooltip";
import { endOf, type Lane, startOf, type Step, stepsByHost } from "./lanes";

const TICK_SPACING = 64;
const LABEL_WIDTH = 48;
/** A bar has its name in it if it takes this share of the width. */
const NAMED_SHARE = 0.05;

const fillOf = (part: string) => (part === "waiting" ? "var(--waiting)" : partColor(part));
const nameOf = (part: string) => (part === "waiting" ? "Waiting for others" : titleOf(part));
const percent = (share: number) => `${100 * share}%`;
const busyShare = (bar: Row) => num(bar, "busy_ms") / num(bar, "duration_ms");

function tipOf(bar: Row): Tip {
  const part = text(bar, "part");
  return {
    title: text(bar, "name") || nameOf(part),
    lines: [
      [nameOf(part), formatMs(num(bar, "duration_ms")), fillOf(part)],
      busyShare(bar) < 0.995 && ["Busy", formatMs(num(bar, "busy_ms"))],
      ["Start", formatMs(startOf(bar))],
    ],
    note: `${titleOf(text(bar, "version"))}, on ${text(bar, "track")} of ${text(bar, "host")}`,
  };
}

function Bar({ bar, span }: { bar: Row; span: number }) {
  const share = num(bar, "duration_ms") / span;
  return (
    <i
      data-part={bar.part}
      style={{
        left: percent(startOf(bar) / span),
        width: percent(share),
        background: fillOf(text(bar, "part")),
        // As in the timeline, a bar is solid for the share of its time that is busy.
        "--idle": percent(1 - busyShare(bar)),
      }}
      {...withTip(() => tipOf(bar))}
    >
      {share >= NAMED_SHARE && bar.name}
    </i>
  );
}

function StepRows({ host, step, span }: { host: string; step: Step; span: number }) {
  const version = titleOf(step.version);
  return (
    <div class="schedule-step" role="group" aria-label={`${version} step of ${host}`}>
      <b>{version}</b>
      <div class="schedule-length">
        <span style={{ width: percent(step.duration / span) }}>{formatMs(step.duration)}</span>
      </div>
      {step.lanes.map(({ track, bars }) => (
        <>
          <span class="note clip" title={track}>
            {track}
          </span>
          <div class="schedule-lane" role="img" aria-label={track}>
            {bars.map((bar) => (
              <Bar bar={bar} span={span} />
            ))}
          </div>
        </>
      ))}
    </div>
  );
}

function Ruler({ span }: { span: number }) {
  const { ref, width } = useSize();
  const step = roundStep((span * TICK_SPACING) / Math.max(width, TICK_SPACING));
  // A label is to the right of its tick, so the last one needs room.
  const end = span * (1 - LABEL_WIDTH / Math.max(width, TICK_SPACING));
  const ticks = Array.from({ length: Math.ceil(end / step) }, (_, i) => i * step);
  return (
    <div class="schedule-step">
      <span />
      <div class="note schedule-ruler" ref={ref}>
        {ticks.map((tick) => (
          <span style={{ left: percent(tick / span) }}>{formatMsTick(tick)}</span>
        ))}
      </div>
    </div>
  );
}

type Cursor = readonly [lane: number, bar: number];

/** Left and right go along a lane. Up and down go to the same time in the next lane with work. */
function moved(lanes: readonly Lane[], [lane, index]: Cursor, key: string): Cursor | undefined {
  const bars = lanes[lane]?.bars ?? [];
  const along = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: Infinity }[key];
  if (along !== undefined) return [lane, clamp(along, 0, bars.length - 1)];
  const by = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (by === undefined) return undefined;
  let next = lane + by;
  while (lanes[next]?.bars.length === 0) next += by;
  const [from, others] = [bars[index], lanes[next]?.bars];
  if (!from || !others) return [lane, index];
  const time = (startOf(from) + endOf(from)) / 2;
  const nearest = maxBy(others, (bar) => Math.min(time - startOf(bar), endOf(bar) - time));
  return [next, others.indexOf(nearest)];
}

/** Draws the rows of the table `schedule` on one time scale. */
export function Schedule({ rows }: { rows: readonly Row[] }) {
  const hosts = useMemo(() => stepsByHost(rows), [rows]);
  const steps = hosts.flatMap(([, steps]) => steps);
  const lanes = steps.flatMap((step) => step.lanes);
  const span = maxOf(steps.map((step) => step.duration)) || 1;
  const chart = useRef<HTMLDivElement>(null);
  const cursor = useRef<Cursor>();
  const [spoken, setSpoken] = useState("");

  const leave = () => {
    chart.current?.querySelector("[aria-current]")?.removeAttribute("aria-current");
    hideTip();
  };
  // The mark is set on the element, since rendering thousands of bars for each key would be slow.
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape") return leave();
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const barAt = (at?: Cursor) => at && lanes[at[0]]?.bars[at[1]];
    const first: Cursor = [lanes.findIndex(({ bars }) => bars.length > 0), 0];
    const from = barAt(cursor.current) && cursor.current;
    const to = moved(lanes, from ?? first, event.key);
    const at = to && (from ? to : first);
    const bar = barAt(at);
    const element = at && chart.current?.querySelectorAll(".schedule-lane")[at[0]]?.children[at[1]];
    if (!bar || !element) return;
    event.preventDefault();
    leave();
    cursor.current = at;
    element.setAttribute("aria-current", "true");
    element.scrollIntoView({ block: "nearest" });
    const tip = tipOf(bar);
    setSpoken([tip.title, formatMs(num(bar, "duration_ms")), tip.note as string].join(". "));
    // Scrolling hides any tooltip, so this one waits for it.
    requestAnimationFrame(() => {
      const box = element.getBoundingClientRect();
      showTip({ clientX: box.left + box.width / 2, clientY: box.bottom }, tip);
    });
  };
  const drawn = useMemo(
    () =>
      hosts.map(([host, steps]) => (
        <div class="schedule-host" key={host}>
          {hosts.length > 1 && <h3 class="clip">{host}</h3>}
          {steps.map((step) => (
            <StepRows host={host} step={step} span={span} />
          ))}
          <Ruler span={span} />
        </div>
      )),
    [hosts],
  );
  const present = distinct(rows, "part");
  const parts = [...PARTS, "waiting", "host"].filter((part) => present.includes(part));
  return (
    <>
      <div
        class="schedule"
        role="application"
        aria-label="The measured and the predicted step. The arrow keys move between their bars."
        tabIndex={0}
        ref={chart}
        onKeyDown={onKeyDown}
        onBlur={leave}
      >
        {drawn}
      </div>
      <p class="unseen" role="status">
        {spoken}
      </p>
      <Legend items={parts.map((part) => [nameOf(part), fillOf(part)])} />
    </>
  );
}
