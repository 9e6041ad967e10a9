#include "io/output_file.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <random>

#include "base/error.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void Fail(const std::string& path) {
  throw Error(fmt::format("{}: cannot be written ({}); check its folder, permissions and space",
                          path, std::generic_category().message(errno)));
}

// Writes to `to`, which may be a temporary name. Errors name `path`, which the user gave.
void Put(const std::string& to, const std::string& path,
         const std::function<void(const Sink&)>& produce) {
  std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(to.c_str(), "we"), std::fclose);
  if (!file) Fail(path);
  produce([&](std::string_view bytes) {
    if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) < bytes.size())
      Fail(path);
  });
  if (std::fclose(file.release()) != 0) Fail(path);
}

}  // namespace

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      draft_(fs::path(path_).replace_filename(
          fmt::format(".stepscope-{:08x}.part", std::random_device()()))) {
  Put(draft(), path_, [](const Sink&) {});
}

void OutputFile::Commit() {
  if (std::rename(draft().c_str(), path_.c_str()) != 0) Fail(path_);
}

void WriteFile(const std::string& path, const std::function<void(const Sink&)>& produce) {
  std::error_code error;
  const bool is_link = fs::is_symlink(path, error);
  // /dev/stdout is a link to whatever the shell opened.
  const bool is_stream = is_link && (path.starts_with("/dev/") || path.starts_with("/proc/"));
  const fs::path target = is_link ? fs::canonical(path, error) : fs::path(path);
  if (is_stream || target.empty() || fs::is_other(path, error)) return Put(path, path, produce);
  OutputFile file(target);
  Put(file.draft(), path, produce);
  file.Commit();
}

void WriteFile(const std::string& path, std::string_view bytes) {
  WriteFile(path, [&](const Sink& write) { write(bytes); });
}

}  // namespace stepscope
