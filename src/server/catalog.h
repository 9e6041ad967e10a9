#pragma once

#include "server/json.h"
#include "table/table.h"

namespace stepscope::server {

Json TableSpecsJson(const std::vector<const TableSpec*>& tables);
// Every analysis's declaration, from which the viewer makes its tables, options and help.
Json CatalogJson();

}  // namespace stepscope::server
