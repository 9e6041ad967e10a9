import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside components, and redraws those that use it. */
export class Store<T> {
  private readonly listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }

  use(): T {
    const [, redraw] = useState(this.value);
    useLayoutEffect(() => {
      this.listeners.add(redraw);
      redraw(this.value);
      return () => this.listeners.delete(redraw);
    }, []);
    return this.value;
  }
}
