#include "base/limits.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.h"

namespace stepscope {

void CheckExpansion(uint64_t stored, uint64_t unpacked) {
  constexpr uint64_t kAlwaysAllowed = uint64_t{256} << 20;
  constexpr uint64_t kLargestRatio = 500;
  if (unpacked <= kAlwaysAllowed || unpacked / kLargestRatio <= stored) return;
  throw Error(fmt::format(
      "is past the limit on decompressed size, which beyond {} MiB is {} times the compressed "
      "size; if it is a real profile, unpack it and give the result",
      kAlwaysAllowed >> 20, kLargestRatio));
}

void CheckFitsInMemory(uint64_t bytes) {
  static const uint64_t kMemory = uint64_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (bytes <= kMemory / 4 * 3) return;
  throw Error(
      "is past the limit of three quarters of this machine's memory; unpack it to a file on a "
      "disk, which is read in place");
}

}  // namespace stepscope
