#include "server/roots.h"

#include <gtest/gtest.h>

#include "server/http.h"

namespace stepscope::server {
namespace {

TEST(Roots, AUrlHoldsOnlyWhatIsUnderIt) {
  const Roots roots(std::vector<std::string>{"gs://bucket/runs/"});
  EXPECT_EQ(roots.Resolve("gs://bucket/runs/a/b"), "gs://bucket/runs/a/b");
  EXPECT_EQ(roots.Resolve("a/b"), "gs://bucket/runs/a/b");
  for (const char* path : {"gs://bucket/runs-private", "gs://bucket/runs/../private", "../private",
                           "s3://bucket/runs/a", "gs://bucket", "/bucket/runs"}) {
    EXPECT_THROW(roots.Resolve(path), Refusal) << path;
  }
}

}  // namespace
}  // namespace stepscope::server
