#include "export/parquet.h"

#include <fmt/core.h>

#include <filesystem>

#include "analysis/events/event_table.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/companion.h"
#include "io/output_file.h"

namespace stepscope {
namespace {

constexpr size_t kRowsInABatch = size_t{1} << 17;

struct Row {
  const Track* track;
  EventId event;
};

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// Arrow's three buffers, each after its size and padded: what is known, where texts end, and
// values.
std::string EncodeColumn(const Trace& trace, size_t host, const std::vector<Row>& rows,
                         size_t column) {
  const bool is_text = EventCells::Spec().columns[column].unit == Unit::kText;
  std::string known((rows.size() + 7) / 8, '\0');
  std::string ends(is_text ? sizeof(int64_t) : 0, '\0');
  std::string values;
  EventCells cells;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Value value = cells.Get(trace, host, *rows[i].track, rows[i].event,
                                  static_cast<EventCells::Column>(column));
    const size_t before = values.size();
    if (const auto* text = std::get_if<std::string_view>(&value)) values += ValidUtf8(*text);
    if (const auto* integer = std::get_if<int64_t>(&value)) values += BytesOf(*integer);
    if (const auto* number = std::get_if<double>(&value)) values += BytesOf(*number);
    if (values.size() > before) known[i / 8] = static_cast<char>(known[i / 8] | 1 << i % 8);
    if (is_text) ends += BytesOf(values.size());
    if (!is_text) values.resize(before + sizeof(int64_t));
  }
  std::string out;
  for (std::string* buffer : {&known, &ends, &values}) {
    buffer->resize((buffer->size() + 7) / 8 * 8);
    out += BytesOf(buffer->size());
    out += *buffer;
  }
  return out;
}

}  // namespace

Caveats ExportParquet(const HostBatches& read, const std::string& output) {
  const auto ask = [&](const std::string& job, std::string_view input) {
    try {
      AskCompanion(job, input);
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", output, error.what()));
    }
  };
  std::error_code error;
  if (std::filesystem::is_other(output, error))
    throw UsageError("Parquet is written to a plain file");
  OutputFile file(output);
  const std::vector<ColumnSpec>& columns = EventCells::Spec().columns;
  std::string start = "parquet.start";
  for (const ColumnSpec& column : columns)
    start += fmt::format("\n{} {}", column.name, UnitName(column.unit));
  ask(start, file.draft());
  size_t number = 0;
  std::vector<Row> rows;
  const auto flush = [&](const Trace& trace) {
    std::vector<std::string> parts(columns.size());
    ParallelFor(parts.size(), [&](size_t i) { parts[i] = EncodeColumn(trace, number, rows, i); });
    std::string batch;
    for (const std::string& part : parts) batch += part;
    ask(fmt::format("parquet.append\n{}", rows.size()), batch);
    rows.clear();
  };
  Caveats caveats = read([&](const Hosts& hosts) {
    for (const auto& trace : hosts) {
      for (const Track& track : trace->tracks) {
        for (EventId event = track.first; event < track.end; ++event) {
          rows.push_back({&track, event});
          if (rows.size() == kRowsInABatch) flush(*trace);
        }
      }
      if (!rows.empty()) flush(*trace);
      ++number;
    }
  });
  ask("parquet.finish", "");
  file.Commit();
  return caveats;
}

}  // namespace stepscope
