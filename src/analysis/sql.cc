// Declared here with the other analyses, and answered by src/sql, which reads them all.

#include "analysis/analysis.h"

namespace stepscope {
namespace {

const TableSpec kResult{"result", "The query's rows and columns.", {}};
const TableSpec kColumns{
    "columns",
    "The result's columns, even if it has no rows.",
    {{"name", Unit::kText, "As in the query; a repeated name gets a number."},
     {"unit", Unit::kText, "integer, number or text, by the values that it holds."}},
    /*indivisible=*/true};

}  // namespace

Analysis DeclareSql() {
  return {.name = "sql",
          .summary =
              "One read-only SQLite query on the events and on every analysis. `SELECT * FROM "
              "tables` lists them.",
          .options = {{"query", "SQL", "The query. It may also stand after the paths."}},
          .tables = {&kResult, &kColumns},
          .start = nullptr,
          .reads_arguments = true,
          .screen_options = {{"top", "100"}}};
}

}  // namespace stepscope
