#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

// The files of one folder can be of several recordings, and not the hosts of one. The path
// FOLDER/@LABEL stands for one of those recordings.
namespace stepscope {

using Files = std::vector<std::filesystem::path>;

struct RecordingPath {
  std::string folder;
  std::string label;  // Empty for an ordinary path, which is then `folder`.
};
RecordingPath SplitRecording(const std::string& path);
// A window's label as a date and a time, and any other as it is.
std::string DescribeRecording(const std::string& label);

// The timestamps of the windows of a PyTorch schedule, newest first.
std::vector<uint64_t> WindowsOf(const Files& files);
// Keeps the files of the window that has this timestamp. False if there is none.
bool KeepWindow(Files& files, uint64_t timestamp);
// Keeps those of the newest window that all workers have finished, and returns how many it removed.
size_t KeepNewestWindow(Files& files);

// Recordings that their owner told apart by name, such as before.json and after.json, by label.
// It is empty if the files may all be hosts of one job.
std::map<std::string, Files> SeparateRecordings(const Files& files);

}  // namespace stepscope
