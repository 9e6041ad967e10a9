#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stepscope {

// The suffix of the raw reports that nsys writes.
constexpr std::string_view kReportSuffix = ".nsys-rep";

struct RecordOptions {
  std::string archive;  // With variables expanded and ".zip" at its end.
  bool overwrite = false;
  bool keep_report = false;
  std::string condition;
  std::optional<std::vector<int64_t>> ranks;
  std::vector<std::string> nsys;
  std::vector<std::string> command;
  std::vector<std::string> notes;

  // The last value given to an option of nsys, in any spelling.
  std::optional<std::string> NsysValue(std::string_view name, char letter = 0) const;
};

// Throws UsageError.
RecordOptions ParseRecordOptions(const std::vector<std::string>& arguments);

// These read the environment variables that launchers set.
std::optional<int64_t> OwnRank();
std::optional<int64_t> JobSize();

}  // namespace stepscope
