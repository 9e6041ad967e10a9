#include "analysis/what_if/selector.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "analysis/common/names.h"
#include "base/error.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr double kLargestFactor = 1000;

std::string Escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) (escaped += Contains(special, {&c, 1}) ? "\\" : "") += c;
  return escaped;
}

std::optional<graph::Part> ClassNamed(std::string_view name) {
  if (name == "compute") return graph::kCompute;
  if (name == "communication") return graph::kCommunication;
  return name == "copy" ? std::optional(graph::kCopy) : std::nullopt;
}

}  // namespace

Scale::Scale(std::string_view text) : text_(text) {
  const size_t colon = text.find(':');
  const size_t equals = text.rfind('=');
  const auto refuse = [&](std::string_view wanted) {
    throw UsageError(fmt::format("--scale takes {}, not '{}'", wanted, text));
  };
  if (equals == std::string_view::npos || colon >= equals - 1 || equals == 0)
    refuse("SELECTOR=FACTOR, such as 'kernel:flash*=0.5' or class:communication=0");
  kind_ = text.substr(0, colon);
  glob_ = text.substr(colon + 1, equals - colon - 1);
  factor_ = ParseNumber<double>(text.substr(equals + 1)).value_or(-1);
  if (!IsAnyOf(kind_, {"kernel", "op", "scope", "range", "class"}))
    refuse("a selector that starts with kernel:, op:, scope:, range: or class:");
  if (std::isnan(factor_) || factor_ < 0 || factor_ > kLargestFactor)
    refuse("a factor from 0 to 1000, such as 0.5");
  if (is_class() && !ClassNamed(glob_)) refuse("the class compute, communication or copy");
  // Many names hold brackets, so a glob is also tried with those standing for themselves.
  patterns_ = {glob_};
  if (Contains(glob_, "[")) patterns_.push_back(Escaped(glob_, "["));
  // A scope holds the scopes inside it, and may be given without those around it.
  for (size_t i = 0, count = patterns_.size(); kind_ == "scope" && i < count; ++i) {
    const std::string own = patterns_[i];
    patterns_.insert(patterns_.end(), {own + "/*", "*/" + own, "*/" + own + "/*"});
  }
}

std::string Scale::Of(std::string_view kind, std::string_view name, double factor) {
  return fmt::format("{}:{}={}", kind, Escaped(name, "*?\\"), factor);
}

bool Scale::Matches(std::string_view name) const {
  const std::string text(name);
  return !name.empty() && std::ranges::any_of(patterns_, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  });
}

bool Scale::Selects(const graph::HostGraph& host, const graph::Task& task) const {
  const std::string& name = host.texts[task.name];
  if (kind_ == "range") return task.on_host && Matches(name);
  if (kind_ == "scope") return Matches(host.texts[task.scope]);
  const std::string& own = kind_ == "op" ? host.texts[task.op] : name;
  if (kind_ == "kernel" && !task.is_kernel) return false;
  std::string_view untyped = own;
  return Matches(own) || (ConsumePrefix(untyped, "void ") && Matches(untyped)) ||
         Matches(ShortName(own));
}

double Scale::AddTo(graph::Change& change, const graph::JobGraph& job) const {
  const graph::Part part = ClassNamed(glob_).value_or(graph::kHidden);
  if (is_class()) change.by_part[part] *= factor_;
  change.hosts.resize(job.hosts().size());
  double selected = 0;
  for (size_t index = 0; index < job.hosts().size(); ++index) {
    const graph::HostGraph& host = job.hosts()[index];
    std::vector<double>& factors = change.hosts[index].by_task;
    factors.resize(host.tasks.size(), 1);
    // What runs inside a selected range or op is selected too.
    std::vector<bool> chosen(host.tasks.size());
    HashMap<uint64_t, bool> by_texts;
    for (size_t i = 0; !is_class() && i < chosen.size(); ++i) {
      const graph::Task& task = host.tasks[i];
      const auto [known, added] =
          by_texts.try_emplace(HashOf(task.name, task.op, task.scope, task.on_host));
      if (added) known.value() = Selects(host, task);
      chosen[i] = known->second || (task.parent != kNone && chosen[task.parent]);
      if (chosen[i]) factors[i] *= factor_;
    }
    PicoSum time = 0;
    for (const graph::Node& node : host.nodes) {
      if (node.in_cycle() || host.lanes[node.lane].on_host)
        time += (is_class() ? node.part == part : chosen[node.task]) ? node.duration : 0;
    }
    selected +=
        ToMs(time) / static_cast<double>(host.cycles.size() * host.devices * job.hosts().size());
  }
  return selected;
}

}  // namespace stepscope
