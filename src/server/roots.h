#pragma once

#include <optional>

#include "store/discovery/capture.h"

namespace stepscope::server {

// The files and folders given at the start. Nothing outside them is served.
class Roots {
 public:
  // Throws Error for one that does not exist.
  explicit Roots(const std::vector<std::string>& paths);
  // Serves only a capture that is built into the program. Its name is its path.
  explicit Roots(Capture built_in);

  std::vector<std::string> paths() const;
  // The roots that are folders or in buckets.
  std::vector<std::string> Folders() const;
  bool Holds(const std::string& path) const;
  // Throws Refusal unless the path is inside a root. It need not exist.
  void Require(const std::string& path) const;
  // The path as given or, if it is relative to a root, joined to that; for none, the first root.
  // Throws Refusal, alike for all outside paths whether or not they exist.
  std::string Resolve(const std::string& path) const;

  // Throws Refusal if any of a run's records is a link that leads out of the roots, and Error for
  // a folder of runs.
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
