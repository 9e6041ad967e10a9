#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "analysis/analysis.h"

namespace stepscope::sql {

using Hosts = std::vector<std::shared_ptr<const Trace>>;

// For a query that is not unlimited. The limit on memory is the whole process's.
constexpr std::chrono::seconds kLongestQuery(10);
constexpr int64_t kWorkingMib = 1024;

// A capture, of which only what a query reads is worked out.
struct Source {
  std::function<std::pair<Hosts, Caveats>()> load;
  std::function<Result(const Analysis&, Request)> run;
};

// Throws Error, with SQLite's own words if the query is at fault.
Result Answer(const Request& request, const Source& source);

[[noreturn]] void FailForTime();

// As fork, but the child can use SQLite whatever the parent's other threads were doing with it.
int ForkBesideSqlite();

}  // namespace stepscope::sql
