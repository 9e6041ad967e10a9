#include "base/output_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include "base/error.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void Fail(const std::string& path) {
  throw Error(fmt::format("{}: cannot be written ({}); check its folder, permissions and space",
                          path, std::generic_category().message(errno)));
}

bool Put(const std::string& path, std::string_view bytes) {
  FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return false;
  const bool written =
      bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      draft_(fs::path(path_).replace_filename(
          fmt::format(".stepscope-{:08x}.part", std::random_device()()))) {
  if (!Put(draft_, "")) Fail(path_);
}

OutputFile::~OutputFile() { unlink(draft_.c_str()); }

void OutputFile::Commit() {
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) Fail(path_);
}

void WriteFile(const std::string& path, std::string_view bytes) {
  std::error_code error;
  if (fs::is_other(path, error) || fs::is_symlink(path, error)) {
    if (!Put(path, bytes)) Fail(path);
    return;
  }
  OutputFile file(path);
  if (!Put(file.draft(), bytes)) Fail(path);
  file.Commit();
}

}  // namespace stepscope
