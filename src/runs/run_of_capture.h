#pragma once

#include <functional>
#include <optional>
#include <string>

#include "command/run_account.h"

namespace stepscope::runs {

// The account of the run that the path is, or that holds it as a capture. It is empty if there is
// none, or if that cannot be read or `check` throws Error for it. Never throws Error.
std::optional<RunAccount> FindAccount(const std::string& path,
                                      const std::function<void(const std::string&)>& check);

}  // namespace stepscope::runs
