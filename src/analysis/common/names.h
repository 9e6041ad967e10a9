#pragma once

#include <string>
#include <string_view>

// Makes the names of ops and scopes easier to read.
namespace stepscope {

// Replaces each number in the text with *, unless `other` has the same number in that place.
std::string StarNumbers(std::string_view text, std::string_view other = {});

// A C++ kernel's name without its return type, namespaces and parameters. Of its template
// arguments, only the one that says most about what it does is kept:
// "elementwise_kernel<MulFunctor>". Any other name stays as it is.
std::string ShortName(std::string_view name);

}  // namespace stepscope
