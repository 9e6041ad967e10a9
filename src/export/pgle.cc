#include "export/pgle.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"

namespace stepscope {
namespace {

// Keeps only the characters that XLA uses in names, which are safe in file names and in quotes.
std::string Plain(std::string_view name) {
  std::string plain(name);
  for (char& c : plain) {
    if (!IsLower(c) && !IsUpper(c) && !IsDigit(c) && c != '.' && c != '-') c = '_';
  }
  return plain;
}

}  // namespace

std::vector<LatencyFile> ToPgle(const Table& latencies) {
  std::vector<LatencyFile> files;
  std::set<std::string> names;
  std::string program;
  bool repeated = false;
  for (size_t row = 0; row < latencies.rows(); ++row) {
    const auto text = [&](std::string_view column) {
      return Plain(latencies.Get<std::string_view>(row, column));
    };
    const std::string own_name =
        text("program") + (text("program_id").empty() ? "" : '.' + text("program_id"));
    if (own_name + text("fingerprint") != program) {
      program = own_name + text("fingerprint");
      const std::string name =
          (text("fingerprint").empty() ? own_name : text("fingerprint")) + ".pbtxt";
      // A program that was compiled twice has one fingerprint. The busier copy comes first.
      repeated = !names.insert(name).second;
      if (!repeated) files.push_back({name});
    }
    if (!repeated)
      files.back().text +=
          fmt::format("costs {{ name: \"{}\" cost_us: {:.1f} }}\n", text("instruction"),
                      latencies.Get<double>(row, "cost_ms") * 1000);
  }
  return files;
}

}  // namespace stepscope
