#pragma once

#include <map>
#include <string>

namespace stepscope {

// Keeps a command from writing over what it reads, under whatever name or link.
class InputsGuard {
 public:
  // A file, or an object in a bucket.
  void Add(const std::string& input);
  // Throws UsageError if the output is one of the inputs.
  void Check(const std::string& output) const;

 private:
  std::map<std::string, std::string> by_identity_;
};

}  // namespace stepscope
