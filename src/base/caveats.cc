#include "base/caveats.h"

#include <algorithm>

namespace stepscope {
namespace {

// Keeps a thousand hosts with a message each from burying the result.
constexpr int kMessagesPerCode = 20;
constexpr std::string_view kOverflowMessage = "More of the same kind are not listed.";

}  // namespace

void Caveats::Add(std::string_view code, std::string_view message, uint64_t count) {
  if (count == 0) return;
  int same_code = 0;
  for (Caveat& caveat : list_) {
    if (caveat.code != code) continue;
    if (caveat.message == message || caveat.message == kOverflowMessage) {
      caveat.count += static_cast<int64_t>(count);
      return;
    }
    ++same_code;
  }
  if (same_code == kMessagesPerCode) message = kOverflowMessage;
  list_.push_back({std::string(code), std::string(message), static_cast<int64_t>(count)});
}

void Caveats::AddNew(const Caveats& others) {
  for (const Caveat& other : others.list_) {
    if (std::none_of(list_.begin(), list_.end(), [&](const Caveat& own) {
          return own.code == other.code && own.message == other.message;
        }))
      Add(other.code, other.message, other.count);
  }
}

void Caveats::Add(const Caveats& others) {
  for (const Caveat& caveat : others.list_) Add(caveat.code, caveat.message, caveat.count);
}

}  // namespace stepscope
