#pragma once

#include <filesystem>
#include <string>

namespace stepscope {

struct NsysRecording {
  std::string nsys;
  std::string dump_folder;
  std::filesystem::file_time_type started;  // Older dumps belong to another recording.
  bool keep_report = false;
};

struct Packed {
  bool range_left_open = false;  // The program ended inside its capture range.
  bool lacks_hlo = false;
};

// Writes the archive of one report, using the report's folder for the export. Throws Error.
Packed Pack(const NsysRecording& recording, const std::string& report, const std::string& archive);

}  // namespace stepscope
