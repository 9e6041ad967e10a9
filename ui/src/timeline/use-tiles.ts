import { useEffect, useMemo, useState } from "preact/hooks";
import { useParams } from "../routing/route";
import { type TileRequest, Tiles } from "./tile";
import type { Timeline } from "./types";

/** Redraws the caller as tiles arrive. */
export function useTiles({ version }: Timeline, wanted: TileRequest): Tiles {
  const { path } = useParams();
  const [, setArrivals] = useState(0);
  const tiles = useMemo(
    () => new Tiles({ path, version }, () => setArrivals((count) => count + 1)),
    [path, version],
  );
  useEffect(() => () => tiles.close(), [tiles]);
  tiles.load(wanted);
  return tiles;
}
