#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>

namespace stepscope {

// Checks a RapidCheck property with a fixed seed, unless RC_PARAMS gives another.
template <typename Property>
void ExpectProperty(Property property) {
  setenv("RC_PARAMS", "seed=1 max_success=300", /*replace=*/0);
  EXPECT_TRUE(rc::check(property));
}

}  // namespace stepscope
