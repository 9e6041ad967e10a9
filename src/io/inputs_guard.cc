#include "io/inputs_guard.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

namespace stepscope {
namespace {

// Empty if writing would destroy nothing: for a pipe, a terminal, or a file that does not exist.
std::string IdentityOf(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return Contains(path, "://") ? path : "";
  return S_ISREG(status.st_mode) ? fmt::format("{} {}", status.st_dev, status.st_ino) : "";
}

}  // namespace

void InputsGuard::Add(const std::string& input) {
  if (std::string identity = IdentityOf(input); !identity.empty())
    by_identity_.emplace(std::move(identity), input);
}

void InputsGuard::Check(const std::string& output) const {
  const auto found = by_identity_.find(IdentityOf(output));
  if (found == by_identity_.end()) return;
  throw UsageError(fmt::format(
      "{}: is {}, which is never written over; give another output", output,
      found->second == output ? "an input" : "the same file as the input " + found->second));
}

}  // namespace stepscope
