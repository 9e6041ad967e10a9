#include "server/catalog.h"

#include "analysis/analysis.h"

namespace stepscope::server {
namespace {

Json ColumnJson(const ColumnSpec& column) {
  constexpr std::array kUnits{"text",     "flag",  "integer", "ms",
                              "fraction", "flops", "bytes",   "number"};
  static_assert(kUnits.size() == static_cast<size_t>(Unit::kNumber) + 1);
  return Json::Object({{"name", column.name},
                       {"unit", kUnits[static_cast<size_t>(column.unit)]},
                       {"meaning", column.meaning},
                       {"detail", column.detail}});
}

Json OptionJson(const OptionSpec& option) {
  return Json::Object(
      {{"name", option.name},
       {"value_name", option.value_name},
       {"meaning", option.meaning},
       {"choices", Json::Array(option.choices, [](std::string_view choice) { return choice; })}});
}

}  // namespace

Json TableSpecsJson(const std::vector<const TableSpec*>& tables) {
  return Json::Array(tables, [](const TableSpec* table) {
    return Json::Object({{"name", table->name},
                         {"meaning", table->meaning},
                         {"is_document", table->is_document},
                         {"columns", Json::Array(table->columns, ColumnJson)}});
  });
}

Json CatalogJson() {
  const auto describe = [](const Analysis& analysis) {
    return Json::Object({{"name", analysis.name},
                         {"summary", analysis.summary},
                         {"compares", analysis.compares},
                         {"options", Json::Array(analysis.options, OptionJson)},
                         {"tables", TableSpecsJson(analysis.tables)}});
  };
  return Json::Object({{"analyses", Json::Array(Analyses(), describe)}});
}

}  // namespace stepscope::server
