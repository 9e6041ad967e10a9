import { eventColor } from "../theme/colors";
import type { Theme } from "../theme/theme";
import type { Span } from "./types";
import { lengthOf } from "./view";

const colors = { light: new Map<string, string>(), dark: new Map<string, string>() };

/** Clears a canvas and draws on it in CSS pixels, with the theme's colours and the view's scale. */
export class Painter {
  readonly context: CanvasRenderingContext2D;
  readonly scale: number;
  private readonly style: CSSStyleDeclaration;
  private readonly variables = new Map<string, string>();

  constructor(
    canvas: HTMLCanvasElement,
    readonly width: number,
    readonly height: number,
    readonly view: Span,
    private readonly theme: Theme,
  ) {
    const [across, down] = [
      Math.round(width * devicePixelRatio),
      Math.round(height * devicePixelRatio),
    ];
    if (canvas.width !== across) canvas.width = across;
    if (canvas.height !== down) canvas.height = down;
    this.context = canvas.getContext("2d") as CanvasRenderingContext2D;
    this.style = getComputedStyle(canvas);
    this.scale = width / lengthOf(view);
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.context.clearRect(0, 0, width, height);
    this.context.font = `11px ${this.style.fontFamily}`;
    this.context.textBaseline = "middle";
  }

  /** The position of a time. It is clamped, because a canvas draws huge coordinates imprecisely. */
  x(ps: number): number {
    return Math.max(-1e4, Math.min(this.width + 1e4, (ps - this.view.start) * this.scale));
  }

  /** Takes the name of one of the theme's colours, or a result of `eventColor`. */
  color(name: string): string {
    if (name.startsWith("hsl(")) return name;
    const color = this.variables.get(name) ?? this.style.getPropertyValue(`--${name}`);
    this.variables.set(name, color);
    return color;
  }

  eventColor(name: string | null, activity: string | null, strong = false): string {
    const key = `${strong} ${activity} ${name}`;
    const color =
      colors[this.theme].get(key) ?? eventColor(name ?? "", activity, this.theme, strong);
    colors[this.theme].set(key, color);
    return color;
  }

  fill(color: string, x: number, y: number, width: number, height: number, alpha = 1): void {
    this.context.fillStyle = this.color(color);
    this.context.globalAlpha = alpha;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  /** Writes an event's name between the event's edges, if there is room. */
  writeName(name: string, left: number, right: number, y: number, color: string): void {
    if (right - left > 22) this.write(name, left + 4, y, right - left - 7, color);
  }

  /** Writes text, cutting it short if it is wider than `room`. */
  write(text: string, x: number, y: number, room: number, color: string): void {
    let shown = text.slice(0, Math.ceil(room / 3));
    const width = this.context.measureText(shown).width;
    if (width > room || shown.length < text.length)
      shown = `${shown.slice(0, Math.max(0, Math.floor((shown.length * Math.min(room, width)) / width) - 2))}…`;
    this.context.fillStyle = this.color(color);
    if (shown !== "…") this.context.fillText(shown, x, y, room);
  }
}
