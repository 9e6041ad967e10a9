#pragma once

#include <cstddef>
#include <cstdint>

// Bounds on what an input may make the program do. docs/limits.md lists them with the others.
namespace stepscope {

constexpr size_t kLongestName = size_t{1} << 20;
constexpr size_t kMostArchiveMembers = 1'000'000;

// Throws Error if that many stored bytes should not unpack to that many.
void CheckExpansion(uint64_t stored, uint64_t unpacked);
// Throws Error if the machine's memory cannot hold that many.
void CheckFitsInMemory(uint64_t bytes);

}  // namespace stepscope
