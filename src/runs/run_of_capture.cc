#include "runs/run_of_capture.h"

#include "base/error.h"
#include "base/text.h"
#include "io/storage.h"
#include "runs/goodput/account.h"

namespace stepscope::runs {

std::optional<RunAccount> FindAccount(const std::string& path,
                                      const std::function<void(const std::string&)>& check) {
  constexpr std::string_view kProfiles = "/plugins/profile/";
  try {
    const std::string absolute = storage::Absolute(path);
    const size_t place = absolute.rfind(kProfiles);
    const Run run = ReadRun(absolute.substr(0, place));
    check(run.path);
    RunAccount account = ReadAccount(run);
    std::string_view capture = std::string_view(absolute).substr(run.path.size());
    if (ConsumePrefix(capture, kProfiles) && ConsumePrefix(capture, "slow_step_"))
      account.trigger_step = ParseNumber<int64_t>(capture.substr(0, capture.find_first_of("-_/")));
    return account;
  } catch (const Error&) {
    return std::nullopt;  // A damaged run must not keep its capture from being read.
  }
}

}  // namespace stepscope::runs
