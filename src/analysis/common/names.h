#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// Makes the names of ops and scopes easier to read.
namespace stepscope {

// Replaces each number in the text with *, unless `other` has the same number in that place.
std::string StarNumbers(std::string_view text, std::string_view other = {});

// Whether the text is the pattern, in which * stands for any digits, dots and underscores. A
// text also fits itself. The viewer's `fits` must agree with this.
bool FitsStarred(std::string_view pattern, std::string_view text);

// Adds up time by scope. The copies of a scope in repeated layers are one, with * for each number
// in which they differ.
class RepeatedScopes {
 public:
  using Entry = std::pair<std::string, double>;

  void Add(std::string_view scope, double time);
  std::vector<Entry> LongestFirst() const;

 private:
  std::map<std::string, Entry> by_pattern_;
};

// A C++ kernel's name without its return type, namespaces and parameters. Of its template
// arguments, only the one that says most about what it does is kept:
// "elementwise_kernel<MulFunctor>". Any other name stays as it is.
std::string ShortName(std::string_view name);

}  // namespace stepscope
