export type Unit = "text" | "flag" | "integer" | "ms" | "fraction" | "flops" | "bytes" | "number";
export type Cell = string | number | boolean | null;
export type Row = Readonly<Record<string, Cell | undefined>>;

export interface ColumnSpec {
  name: string;
  unit: Unit;
  meaning: string | null;
  detail: boolean;
}

export interface TableSpec {
  name: string;
  meaning: string | null;
  is_document: boolean;
  columns: ColumnSpec[];
}

export interface OptionSpec {
  name: string;
  /** Null for a flag. */
  value_name: string | null;
  meaning: string;
  choices: string[];
}

export interface AnalysisSpec {
  name: string;
  summary: string;
  options: OptionSpec[];
  tables: TableSpec[];
}

export interface Caveat {
  code: string;
  message: string;
  count: number;
}

export interface Answer {
  analysis: string;
  tables: Record<string, Row[] | undefined>;
  caveats: Caveat[];
  /** Only the routes of runs send these, because their tables are not in the catalog. */
  specs?: TableSpec[];
}

export interface CaptureEntry {
  path: string;
  name: string | null;
  hosts: number | null;
  bytes: number | null;
  modified_unix_s: number | null;
  problem: string | null;
}

export interface CaptureList {
  roots: string[];
  captures: CaptureEntry[];
  /** The capture to open if the address names none. */
  opening?: string | null;
}
