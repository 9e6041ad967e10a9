#include "table/data_writers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/text.h"
#include "table/json.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

constexpr int kJsonSchemaVersion = 1;

// Flags and numbers read the same in JSON and CSV.
void AppendScalar(std::string& out, const Value& value, Unit unit) {
  const auto to = std::back_inserter(out);
  if (const auto* flag = std::get_if<bool>(&value)) {
    out += *flag ? "true" : "false";
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    fmt::format_to(to, "{}", *integer);
  } else if (const double number = std::get<double>(value); number != std::floor(number)) {
    fmt::format_to(to, "{}", number);
  } else {
    fmt::format_to(to, "{:.{}f}", number, unit == Unit::kFlops || unit == Unit::kBytes ? 0 : 1);
  }
}

std::vector<std::string> JsonKeys(const Table& table) {
  std::vector<std::string> keys;
  for (const ColumnSpec& column : table.spec().columns) {
    AppendJsonString(keys.emplace_back(keys.empty() ? "" : ", "), column.name);
    keys.back() += ": ";
  }
  return keys;
}

void AppendJsonRow(std::string& out, const Table& table, const std::vector<std::string>& keys,
                   size_t row) {
  const auto& columns = table.spec().columns;
  out += '{';
  for (size_t i = 0; i < columns.size(); ++i) {
    out += keys[i];
    const Value value = table.At(row, i);
    if (value.index() == 0) {
      out += "null";
    } else if (const auto* text = std::get_if<std::string_view>(&value)) {
      AppendJsonString(out, *text);
    } else {
      AppendScalar(out, value, columns[i].unit);
    }
  }
  out += '}';
}

void AppendCsvText(std::string& out, std::string_view raw) {
  std::string text;
  while (!raw.empty()) {
    const size_t plain = std::min(raw.find_first_of("\t\r\n"), raw.size());
    (text += Printable(raw.substr(0, plain))) += raw.substr(plain, 1);
    raw.remove_prefix(std::min(plain + 1, raw.size()));
  }
  // A spreadsheet would evaluate a name that starts like a formula.
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(text.begin(), '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) {
    out += text;
    return;
  }
  out += '"';
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

void WriteIfLong(std::string& out, const TextSink& write) {
  constexpr size_t kBufferBytes = size_t{256} << 10;
  if (out.size() < kBufferBytes) return;
  write(out);
  out.clear();
}

}  // namespace

// Cells show this text as it is, in the values of settings and of events' arguments. nlohmann-json
// cannot escape DEL and U+0080 to U+009F, which control a terminal, and leave other text readable.
void AppendJsonString(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : ValidUtf8(text)) {
    const auto byte = static_cast<uint8_t>(c);
    const bool c1_control = out.back() == '\xc2' && byte < 0xa0;
    if (c1_control) out.pop_back();
    if (c1_control || byte < 0x20 || byte == 0x7f) {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", byte);
    } else {
      if (c == '"' || c == '\\') out += '\\';
      out += c;
    }
  }
  out += '"';
}

// Rows are written as they come, and not through nlohmann-json, whose document for a table takes
// many times the time and memory (see docs/architecture.md).
void WriteJson(const Result& result, const TextSink& write, bool describe) {
  std::string out = fmt::format(R"({{"schema": {}, "analysis": {}, "tables": {{)",
                                kJsonSchemaVersion, Dump(result.analysis));
  std::vector<const TableSpec*> specs;
  for (const Table& table : result.tables) {
    out += fmt::format("{}\n {}: [", specs.empty() ? "" : ",", Dump(table.spec().name));
    specs.push_back(&table.spec());
    const std::vector<std::string> keys = JsonKeys(table);
    size_t rows = 0;
    result.RowsOf(table)([&](const Table& piece) {
      for (size_t row = 0; row < piece.rows(); ++row) {
        out += rows++ == 0 ? "\n  " : ",\n  ";
        AppendJsonRow(out, piece, keys, row);
        WriteIfLong(out, write);
      }
    });
    out += ']';
  }
  out += "},\n \"caveats\": " + Dump(CaveatsJson(result.caveats));
  if (describe) out += ",\n \"specs\": " + Dump(TableSpecsJson(specs));
  write(out + "}\n");
}

void WriteCsv(const LongTable& table, const TextSink& write) {
  std::string out;
  bool has_begun = false;
  table([&](const Table& piece) {
    const auto& columns = piece.spec().columns;
    const auto end_cell = [&](size_t i) { return i + 1 == columns.size() ? '\n' : ','; };
    for (size_t i = 0; !has_begun && i < columns.size(); ++i) {
      AppendCsvText(out, columns[i].name);
      out += end_cell(i);
    }
    has_begun = true;
    for (size_t row = 0; row < piece.rows(); ++row) {
      for (size_t i = 0; i < columns.size(); ++i) {
        const Value value = piece.At(row, i);
        if (const auto* text = std::get_if<std::string_view>(&value)) {
          AppendCsvText(out, *text);
        } else if (value.index() != 0) {
          AppendScalar(out, value, columns[i].unit);
        }
        out += end_cell(i);
      }
      WriteIfLong(out, write);
    }
  });
  write(out);
}

std::string ToJson(const Result& result, bool describe) {
  std::string json;
  WriteJson(
      result, [&](std::string_view text) { json += text; }, describe);
  return json;
}

}  // namespace stepscope
