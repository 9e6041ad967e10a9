#include "io/storage.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "io/companion.h"
#include "io/output_file.h"

namespace stepscope::storage {
namespace {

namespace fs = std::filesystem;

// The companion takes and gives lists of fields, each ended by a zero byte.
std::string Field(std::string_view text) { return std::string(text) + '\0'; }

std::vector<std::string> SplitFields(std::string_view fields) {
  std::vector<std::string> split;
  for (size_t end = 0; (end = fields.find('\0')) != std::string_view::npos;) {
    split.emplace_back(fields.substr(0, end));
    fields.remove_prefix(end + 1);
  }
  return split;
}

std::string AskBucket(const std::string& job, std::string_view input, const std::string& subject) {
  try {
    return AskSpareCompanion("buckets." + job, input);
  } catch (const Error& error) {
    if (IsBucket(error.what())) throw;
    throw Error(fmt::format("{}: {}", subject, error.what()));
  }
}

// Returns false if the path no longer exists, or is neither a file nor a folder.
bool Describe(const std::string& path, Entry& entry) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) {
    if (errno != EACCES) return false;
    throw Error(path + ": cannot be read (Permission denied); check its permissions");
  }
  entry = {path, S_ISDIR(status.st_mode), static_cast<uint64_t>(status.st_size),
           static_cast<double>(status.st_mtim.tv_sec) +
               static_cast<double>(status.st_mtim.tv_nsec) / 1e9};
  return entry.is_folder || S_ISREG(status.st_mode);
}

void ListOnDisk(const std::string& folder, Depth depth, Entries& entries) {
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error)) {
    Entry entry;
    if (!Describe(at->path().string(), entry)) continue;
    std::error_code ignored;
    if (!entry.is_folder || depth == Depth::kChildren) {
      entries.push_back(std::move(entry));
    } else if (!at->is_symlink(ignored)) {
      ListOnDisk(entry.path, depth, entries);
    }
  }
  if (error == std::errc::not_a_directory) {
    if (Entry file; Describe(folder, file)) entries.push_back(std::move(file));
  } else if (error && error != std::errc::no_such_file_or_directory) {
    throw Error(
        fmt::format("{}: cannot be listed ({}); check its permissions", folder, error.message()));
  }
}

void MakeFolderOf(const std::string& path) {
  std::error_code error;
  const fs::path folder = fs::path(path).parent_path();
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) {
    throw Error(fmt::format("{}: cannot be made ({}); check its permissions and space",
                            folder.string(), error.message()));
  }
}

}  // namespace

std::string_view Entry::name() const { return AfterLast(path, "/"); }

bool IsBucket(std::string_view path) {
  const std::string_view scheme = Before(path, "://");
  return scheme.size() < path.size() && !scheme.empty() &&
         std::ranges::all_of(scheme, [](char c) { return IsLower(c) || IsDigit(c); });
}

std::string Trimmed(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/') && !path.ends_with("://")) path.remove_suffix(1);
  std::string trimmed(path);
  if (IsBucket(trimmed)) {
    const auto key = trimmed.begin() + static_cast<std::ptrdiff_t>(trimmed.find("://") + 3);
    trimmed.erase(
        std::unique(key, trimmed.end(), [](char a, char b) { return a == '/' && b == a; }),
        trimmed.end());
  }
  return trimmed;
}

std::string Parent(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string Absolute(const std::string& path) {
  std::error_code error;
  return Trimmed(IsBucket(path) ? path : fs::absolute(path, error).lexically_normal().string());
}

bool CanList(const std::string& folder) {
  return IsBucket(folder) || access(folder.c_str(), R_OK | X_OK) == 0;
}

std::vector<Entries> List(const std::vector<std::string>& folders, Depth depth) {
  std::vector<Entries> lists(folders.size());
  ParallelFor(folders.size(), [&](size_t i) {
    if (!IsBucket(folders[i])) ListOnDisk(folders[i], depth, lists[i]);
  });
  std::vector<size_t> remote;
  std::string request;
  for (size_t i = 0; i < folders.size(); ++i) {
    if (!IsBucket(folders[i])) continue;
    remote.push_back(i);
    request += Field(Trimmed(folders[i]));
  }
  if (!remote.empty()) {
    const std::vector<std::string> fields = SplitFields(AskBucket(
        depth == Depth::kChildren ? "list_children" : "list_files", request, folders[remote[0]]));
    // The fields are the folder's index and the entry's path, type, size, time and version.
    constexpr size_t kFields = 6;
    for (size_t at = 0; at + kFields <= fields.size(); at += kFields) {
      lists.at(remote.at(ParseNumber<size_t>(fields[at]).value()))
          .push_back({fields[at + 1], fields[at + 2] == "folder",
                      ParseNumber<uint64_t>(fields[at + 3]).value_or(0),
                      ParseNumber<double>(fields[at + 4]).value_or(0), fields[at + 5]});
    }
  }
  for (Entries& list : lists) std::ranges::sort(list, {}, &Entry::path);
  return lists;
}

Entries List(const std::string& folder, Depth depth) {
  return std::move(List(std::vector{folder}, depth)[0]);
}

std::vector<std::string> LocalCopies(const Entries& files) {
  std::vector<std::string> paths;
  std::vector<size_t> remote;
  std::string request;
  for (const Entry& file : files) {
    if (IsBucket(file.path)) {
      remote.push_back(paths.size());
      request += Field(file.path) + Field(std::to_string(file.size)) + Field(file.version);
    }
    paths.push_back(file.path);
  }
  if (remote.empty()) return paths;
  const std::vector<std::string> copies =
      SplitFields(AskBucket("fetch", request, paths[remote[0]]));
  for (size_t i = 0; i < remote.size(); ++i) paths[remote[i]] = copies.at(i);
  return paths;
}

std::vector<std::string> Heads(const Entries& files) {
  if (files.empty()) return {};
  std::string request;
  for (const Entry& file : files) request += Field(file.path);
  const std::string reply = AskBucket("heads", request, files[0].path);
  // The reply has each head's length as a field, followed by its bytes.
  std::vector<std::string> heads;
  for (std::string_view rest = reply; !rest.empty();) {
    const std::string_view length = rest.substr(0, rest.find('\0'));
    heads.emplace_back(rest.substr(length.size() + 1, ParseNumber<size_t>(length).value()));
    rest.remove_prefix(length.size() + 1 + heads.back().size());
  }
  return heads;
}

void Put(const std::string& path, std::string_view bytes) {
  if (IsBucket(path)) {
    AskBucket("put", Field(path).append(bytes), path);
    return;
  }
  MakeFolderOf(path);
  WriteFile(path, bytes);
}

void Copy(const std::vector<std::pair<std::string, std::string>>& from_and_to) {
  std::string request;
  for (const auto& [from, to] : from_and_to) {
    if (IsBucket(to)) {
      request += Field(from) + Field(to);
      continue;
    }
    MakeFolderOf(to);
    OutputFile file(to);
    std::error_code error;
    fs::copy_file(from, file.draft(), fs::copy_options::overwrite_existing, error);
    if (error) {
      throw Error(fmt::format("{}: cannot be copied to {} ({}); check permissions and space", from,
                              to, error.message()));
    }
    file.Commit();
  }
  if (!request.empty()) AskBucket("upload", request, from_and_to[0].second);
}

void Remove(const std::string& path) {
  if (IsBucket(path)) {
    AskBucket("remove", Field(path), path);
    return;
  }
  std::error_code error;
  fs::remove(path, error);
  if (error) throw Error(fmt::format("{}: cannot be removed ({})", path, error.message()));
}

}  // namespace stepscope::storage
