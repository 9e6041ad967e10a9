// Arithmetic on the view, which is the span of time on screen.

import { clamp } from "../base/collections";
import type { Span } from "./types";

const NARROWEST_PS = 2000;

export const lengthOf = (span: Span) => span.end - span.start;

export function wholeOf(endPs: number): Span {
  const length = Math.max(endPs, NARROWEST_PS);
  return { start: -Math.round(length * 0.01), end: Math.round(length * 1.01) };
}

export function keepWithin(view: Span, whole: Span): Span {
  // In a long capture, a double is too coarse for the narrowest view.
  const length = clamp(lengthOf(view), Math.max(NARROWEST_PS, whole.end / 1e12), lengthOf(whole));
  const start = clamp(view.start - (length - lengthOf(view)) / 2, whole.start, whole.end - length);
  return { start: Math.round(start), end: Math.round(start + length) };
}

/** A factor below 1 zooms in. The time at `anchor`, from 0 to 1 across the view, stays in place. */
export function zoomed(view: Span, factor: number, anchor = 0.5): Span {
  const length = Math.max(NARROWEST_PS, lengthOf(view) * factor);
  const start = view.start + (lengthOf(view) - length) * anchor;
  return { start, end: start + length };
}

/** Moves the view by a share of its length. */
export function panned(view: Span, share: number): Span {
  const by = lengthOf(view) * share;
  return { start: view.start + by, end: view.end + by };
}

export function centredOn(span: Span, length: number): Span {
  const middle = (span.start + span.end) / 2;
  return { start: middle - length / 2, end: middle + length / 2 };
}

/** The view in whose middle the span fills this share of the width. */
export const around = (span: Span, share: number, whole: Span) =>
  centredOn(span, lengthOf(span) > 0 ? lengthOf(span) / share : lengthOf(whole) / 200);

export function parseSpan(text: string | undefined): Span | undefined {
  const [start = NaN, end = NaN] = text?.split(",").map(Number) ?? [];
  return end > start && Number.isFinite(end - start) ? { start, end } : undefined;
}

export const spanText = (span: Span) => `${Math.round(span.start)},${Math.round(span.end)}`;
