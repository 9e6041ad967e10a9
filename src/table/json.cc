#include "table/json.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "table/data_writers.h"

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

// DEL and U+0080 to U+009F control a terminal, and JSON does not require them to be escaped.
bool HasTerminalControl(std::string_view text) {
  const auto is_c1 = [](char a, char b) { return a == '\xc2' && static_cast<uint8_t>(b) < 0xa0; };
  return Contains(text, "\x7f") || std::ranges::adjacent_find(text, is_c1) != text.end();
}

}  // namespace

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

void AppendJsonString(std::string& out, std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) {
    ((out += '"') += text) += '"';
  } else {
    out += Json(ValidUtf8(text)).dump(-1, ' ', /*ensure_ascii=*/HasTerminalControl(text));
  }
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
