#pragma once

#include <functional>
#include <memory>

#include "analysis/analysis.h"

namespace stepscope::sql {

using Hosts = std::vector<std::shared_ptr<const Trace>>;

// A capture, of which only what a query reads is worked out.
struct Source {
  std::function<std::pair<Hosts, Caveats>()> load;
  std::function<Result(const Analysis&, Request)> run;
};

// Throws Error, with SQLite's own words if the query is at fault.
Result Answer(const Request& request, const Source& source);

}  // namespace stepscope::sql
