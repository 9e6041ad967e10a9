#pragma once

#include <string>
#include <string_view>

#include "graph/job_graph.h"

namespace stepscope {

// One --scale: which work it selects, and by how much its durations are multiplied.
class Scale {
 public:
  // Takes "KIND:GLOB=FACTOR". Throws UsageError.
  explicit Scale(std::string_view text);

  // A scale of exactly this name, in which * and ? stand for themselves.
  static std::string Of(std::string_view kind, std::string_view name, double factor);

  const std::string& text() const { return text_; }
  bool is_class() const { return kind_ == "class"; }
  // Whether it selects a range on the host that has this name.
  bool SelectsRange(std::string_view name) const { return kind_ == "range" && Matches(name); }

  // Adds it to the change. Returns the time that it selects in the mean cycle on the mean device.
  double AddTo(graph::Change& change, const graph::JobGraph& job) const;

 private:
  bool Matches(std::string_view name) const;
  bool Selects(const graph::HostGraph& host, const graph::Task& task) const;

  std::string text_;
  std::string kind_;
  std::string glob_;
  std::vector<std::string> patterns_;  // For fnmatch. Any one may match.
  double factor_ = 1;
};

}  // namespace stepscope
