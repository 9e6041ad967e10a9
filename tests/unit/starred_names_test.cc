#include <gtest/gtest.h>

#include <random>

#include "analysis/common/names.h"

namespace stepscope {
namespace {

TEST(FitsStarred, TellsApartTheNumbersAfterAStar) {
  EXPECT_TRUE(FitsStarred("layers.*.0.attn", "layers.12.0.attn"));
  EXPECT_FALSE(FitsStarred("layers.*.0.attn", "layers.12.1.attn"));
  EXPECT_TRUE(FitsStarred("block_*.mlp", "block_3.mlp"));
  EXPECT_TRUE(FitsStarred("fusion*", "fusion"));
  EXPECT_FALSE(FitsStarred("fusion*", "fusion_copy"));
  EXPECT_TRUE(FitsStarred("add(float*)", "add(float*)"));
}

bool FitsByTrying(std::string_view pattern, std::string_view text) {
  if (pattern.empty()) return text.empty();
  if (pattern[0] != '*')
    return text.starts_with(pattern[0]) && FitsByTrying(pattern.substr(1), text.substr(1));
  return FitsByTrying(pattern.substr(1), text) ||
         (!text.empty() && text[0] != 'a' && FitsByTrying(pattern, text.substr(1)));
}

TEST(FitsStarred, AgreesWithTryingEveryWay) {
  std::mt19937 random(5);
  const auto drawn_from = [&](std::string_view letters) {
    std::string text(random() % 7, ' ');
    for (char& letter : text) letter = letters[random() % letters.size()];
    return text;
  };
  for (int i = 0; i < 20'000; ++i) {
    const std::string pattern = drawn_from("a01.**");
    const std::string text = drawn_from("a01._");
    ASSERT_EQ(FitsStarred(pattern, text), FitsByTrying(pattern, text)) << pattern << ' ' << text;
  }
}

}  // namespace
}  // namespace stepscope
