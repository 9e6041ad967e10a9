#pragma once

#include <cstddef>
#include <cstdint>

// Bounds on what an input may make the program do. docs/limits.md lists them with the others.
namespace stepscope {

constexpr size_t kLongestName = size_t{1} << 20;
constexpr size_t kMostArchiveMembers = 1'000'000;

// Throws Error if the ratio of unpacked to stored bytes suggests a decompression bomb.
void CheckExpansion(uint64_t stored, uint64_t unpacked);
// Throws Error if the machine's memory cannot hold this many bytes.
void CheckFitsInMemory(uint64_t bytes);

}  // namespace stepscope
