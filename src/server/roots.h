#pragma once

#include "store/discovery/capture.h"

namespace stepscope::server {

// The files and folders given at the start. Nothing outside them is served.
class Roots {
 public:
  // A folder need not exist yet, since a job may be about to make it, but its parent must. Throws
  // Error.
  explicit Roots(const std::vector<std::string>& paths);
  // Serves only captures that are built into the program. Their names are their paths.
  explicit Roots(std::vector<Capture> built_in);

  // They are absolute, so that links do not depend on how the server was started.
  std::vector<std::string> paths() const;
  // The roots that are folders or in buckets.
  std::vector<std::string> Folders() const;
  bool is_built_in() const { return !built_in_.empty(); }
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
    std::string shown;  // The real path, except that a link to a file keeps its name.
    std::string real;
  };

  std::vector<Root> roots_;
  std::vector<Capture> built_in_;
};

}  // namespace stepscope::server
