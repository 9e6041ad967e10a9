#include "table/json.h"

#include <array>

namespace stepscope {
namespace {

Json ColumnJson(const ColumnSpec& column) {
  constexpr std::array kUnits{"text",     "flag",  "integer", "ms",
                              "fraction", "flops", "bytes",   "number"};
  static_assert(kUnits.size() == static_cast<size_t>(Unit::kNumber) + 1);
  return {{"name", column.name},
          {"unit", kUnits[static_cast<size_t>(column.unit)]},
          {"meaning", OrNull(column.meaning)},
          {"detail", column.detail}};
}

}  // namespace

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json CaveatsJson(const Caveats& caveats) {
  return JsonArray(caveats.list(), [](const Caveat& caveat) {
    return Json{{"code", caveat.code}, {"message", caveat.message}, {"count", caveat.count}};
  });
}

Json TableSpecsJson(const std::vector<const TableSpec*>& tables) {
  return JsonArray(tables, [](const TableSpec* table) {
    return Json{{"name", table->name},
                {"meaning", OrNull(table->meaning)},
                {"is_document", table->is_document},
                {"columns", JsonArray(table->columns, ColumnJson)}};
  });
}

}  // namespace stepscope
