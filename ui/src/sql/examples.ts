// The example queries of docs/sql.md. A test checks that the two lists are the same.

export const EXAMPLES: readonly (readonly [title: string, query: string])[] = [
  [
    "The names with the most time on the devices",
    `SELECT name, count(*) AS n, sum(duration_ms) AS total_ms, median(duration_ms) AS median_ms
FROM events WHERE device IS NOT NULL GROUP BY name ORDER BY total_ms DESC LIMIT 10`,
  ],
  [
    "What was running 0.2 ms into the capture",
    `SELECT host, track, name FROM events WHERE start_ps <= 200e6 AND end_ps > 200e6`,
  ],
  [
    "The longest pauses on a stream, and the kernel that ended each",
    `SELECT host, name, start_ms,
       (start_ps - lag(end_ps) OVER (PARTITION BY host, device, track ORDER BY start_ps)) / 1e9 AS pause_ms
FROM events WHERE device IS NOT NULL ORDER BY pause_ms DESC LIMIT 10`,
  ],
  [
    "How long kernels wait after their launch",
    `SELECT kernel.name, avg(kernel.start_ps - launch.end_ps) / 1e9 AS delay_ms
FROM events kernel JOIN events launch ON launch.id = kernel.cause_id
WHERE kernel.device IS NOT NULL GROUP BY kernel.name ORDER BY delay_ms DESC`,
  ],
  [
    "PyTorch's matrix products by shape, from their arguments",
    `SELECT arguments ->> '$."Input Dims"' AS shapes, count(*) AS n
FROM events WHERE name = 'aten::mm' GROUP BY shapes`,
  ],
  [
    "Communication in each step, on each host",
    `SELECT step, host, sum(duration_ms) AS total_ms
FROM events WHERE activity = 'communication' AND step IS NOT NULL GROUP BY step, host`,
  ],
  [
    "The steps on which hosts differ most",
    `SELECT step, max(duration_ms) - min(duration_ms) AS spread_ms
FROM steps WHERE phase = 'steady' GROUP BY kind, step ORDER BY spread_ms DESC LIMIT 5`,
  ],
  [
    "The ops that grew from early steps to late ones",
    `SELECT op, sum(late) - sum(early) AS growth_ms FROM (
  SELECT op, self_ms AS early, 0 AS late FROM ops('steps=0:2')
  UNION ALL SELECT op, 0, self_ms FROM ops('steps=3:5'))
GROUP BY op ORDER BY growth_ms DESC LIMIT 10`,
  ],
];
