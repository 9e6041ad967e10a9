#pragma once

#include <map>

#include "sql/query.h"
#include "sql/virtual_table.h"

namespace stepscope::sql {

// Reading a table adds its caveats.
std::unique_ptr<VirtualTable> MakeEventsTable(const Source& source, Caveats& caveats);

// Every table that a query can name.
class Catalog {
 public:
  explicit Catalog(const Source& source);

  const std::map<std::string, std::shared_ptr<VirtualTable>>& tables() const { return tables_; }
  // Of what has been read.
  const Caveats& caveats() const { return caveats_; }

 private:
  const Table& Read(const Analysis& analysis, std::string_view table, std::string_view options);
  void AddListing();

  const Source& source_;
  std::map<std::string, std::shared_ptr<VirtualTable>> tables_;
  std::map<std::pair<std::string_view, std::string>, Result> results_;
  Caveats caveats_;
};

}  // namespace stepscope::sql
