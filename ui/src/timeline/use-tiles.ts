import { useEffect, useMemo, useState } from "preact/hooks";
import { useParams } from "../lib/route";
import { type Need, Tiles } from "./tile";
import type { Timeline } from "./types";

/** Redraws the caller as tiles arrive. */
export function useTiles({ version }: Timeline, need: Need): Tiles {
  const { path } = useParams();
  const [, setArrivals] = useState(0);
  const tiles = useMemo(
    () => new Tiles({ path, version }, () => setArrivals((count) => count + 1)),
    [path, version],
  );
  useEffect(() => () => tiles.close(), [tiles]);
  tiles.want(need);
  return tiles;
}
