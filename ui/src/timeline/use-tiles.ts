import { useEffect, useMemo, useState } from "preact/hooks";
import { useParams } from "../lib/route";
import { type Need, Tiles } from "./tile";

/** Redraws the caller as tiles arrive. */
export function useTiles(need: Need): Tiles {
  const { path } = useParams();
  const [, setArrivals] = useState(0);
  const tiles = useMemo(() => new Tiles(path, () => setArrivals((count) => count + 1)), [path]);
  useEffect(() => () => tiles.close(), [tiles]);
  tiles.want(need);
  return tiles;
}
