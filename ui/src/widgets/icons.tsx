const PATHS = {
  captures: "M3 7a2 2 0 0 1 2-2h4l2 2h8a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  runs: "M4 4v16h16M7 7c2 7 5 9 13 9",
  sql: "M5 6c0-4 14-4 14 0s-14 4-14 0v12c0 4 14 4 14 0V6M5 12c0 4 14 4 14 0",
  record: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 9a3 3 0 1 0 0 6 3 3 0 0 0 0-6z",
  play: "M7 4v16l13-8z",
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  timeline: "M3 6h9M16 6h5M6 12h12M3 18h4M11 18h7",
  whatIf:
    "M4 7h9M17 7h3M4 17h3M11 17h9M15 5a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM9 15a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
  ops: "M9 6h12M9 12h12M9 18h12M4 6h.5M4 12h.5M4 18h.5",
  kernels: "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
  layers: "m12 4 9 5-9 5-9-5zM3 14l9 5 9-5",
  inference: "M4 5h16v11H10l-4 4v-4H4zM8 10.5h.5M12 10.5h.5M15.5 10.5h.5",
  roofline: "M3 19 12 6h9M11 15h.5M16 11h.5M18 16h.5",
  memory: "M3 20h18M4 16l4-5 4 2 4-8 4 7",
  hlo: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  collectives: "M4 8h15l-4-4M20 16H5l4 4",
  input: "M12 3v11l-4-4m4 4 4-4M4 15v5h16v-5",
  compile: "m8 7-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
  diff: "M12 4v9M7.5 8.5h9M7.5 19h9",
  table: "M4 5h16v14H4zM4 10h16M10 5v14",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM20 20l-4-4",
  link: "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1M14 10a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
  moon: "M20 14A8 8 0 1 1 10 4a7 7 0 0 0 10 10z",
  sun: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M17.5 17.5 19 19M5 19l1.5-1.5M17.5 6.5 19 5",
  keyboard: "M3 6h18v12H3zM7 10h.5M12 10h.5M16.5 10h.5M8 14h8",
  close: "M6 6l12 12M18 6 6 18",
  check: "m5 12 5 5 9-10",
  warning: "M12 4 2.5 20h19zM12 10v4M12 17v.2",
  info: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 11v5M12 8v.2",
  right: "m9 6 6 6-6 6",
  left: "m15 6-6 6 6 6",
  down: "m6 9 6 6 6-6",
  up: "m6 15 6-6 6 6",
  download: "M12 4v11l-4-4m4 4 4-4M5 20h14",
  columns: "M4 5h16v14H4zM9.5 5v14M14.5 5v14",
  pin: "M9 4h6l-1 6 3 4H7l3-4zM12 14v7",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function Logo() {
  return (
    <svg class="logo" viewBox="0 0 24 24" aria-hidden="true">
      <rect width="24" height="24" rx="6" />
      <path d="M5 17h4.5v-5h5V7H19" />
    </svg>
  );
}
