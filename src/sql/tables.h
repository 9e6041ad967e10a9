#pragma once

#include <map>

#include "sql/query.h"
#include "sql/virtual_table.h"

namespace stepscope::sql {

// Reading the table adds the capture's caveats.
std::unique_ptr<VirtualTable> MakeEventsTable(const Request& request, Context& context,
                                              Caveats& caveats);

// Every table that a query can name.
class Catalog {
 public:
  Catalog(const Request& request, Context& context);

  const std::map<std::string, std::shared_ptr<VirtualTable>>& tables() const { return tables_; }
  // The caveats of the tables that have been read.
  const Caveats& caveats() const { return caveats_; }

 private:
  // `arguments` is the table's own, as in ops('by=scope').
  const Table& Read(const Command& command, std::string_view table, std::string_view arguments);
  Result ReadEachRun(const Command& command, Options options);
  void AddListing();

  const Request& request_;
  Context& context_;
  std::map<std::string, std::shared_ptr<VirtualTable>> tables_;
  std::map<const TableSpec*, TableSpec> with_run_;  // The tables of one run, with a column `run`.
  std::map<std::pair<std::string_view, std::string>, Result> results_;
  Caveats caveats_;
};

}  // namespace stepscope::sql
