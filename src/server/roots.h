#pragma once

#include <optional>

#include "store/discovery/capture.h"

namespace stepscope::server {

bool IsUrl(std::string_view path);
// Empty if it cannot be told where the path leads.
std::string RealPath(const std::string& path);

// The files and folders given at the start. Nothing outside them is served.
class Roots {
 public:
  // Throws Error for one that does not exist.
  explicit Roots(const std::vector<std::string>& paths);
  // One capture that is in no file, under its name.
  explicit Roots(Capture built_in);

  std::vector<std::string> paths() const;
  // Those that are folders or in buckets.
  std::vector<std::string> Folders() const;
  bool Holds(const std::string& path) const;
  // Throws Refusal unless it is held. It need not exist.
  void Require(const std::string& path) const;
  // The path as given or, if it is relative to a root, joined to that; for none, the first root.
  // Throws Refusal, alike for all outside paths whether or not they exist.
  std::string Resolve(const std::string& path) const;

  // Throws Refusal if any of a run's records is a link that leads out of the roots.
  void RequireRun(const std::string& run) const;

  // These take resolved paths, and follow no link out of the roots.
  Capture Find(const std::vector<std::string>& paths) const;
  std::vector<std::string> List(const std::string& folder) const;

 private:
  struct Root {
    std::string given;
    std::string real;
  };

  std::vector<Root> roots_;
  std::optional<Capture> built_in_;
};

}  // namespace stepscope::server
