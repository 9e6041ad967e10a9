#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/common/host_steps.h"
#include "analysis/ops/op_totals.h"

namespace stepscope {

// These figures are per step and device, or for the whole capture if it has no steps.
struct Amount {
  double ms = 0;
  double count = 0;
  std::optional<double> flops;
  std::optional<double> bytes;

  void Add(const Amount& more);
};

// XLA renumbers its ops, so two captures' ops are matched by their origin and their result.
struct OpIdentity {
  std::string scope;
  std::string kind;
  std::string shape;
  std::string source;

  auto operator<=>(const OpIdentity&) const = default;
};

// What `diff` keeps of one capture.
class DiffSide {
 public:
  DiffSide() = default;
  DiffSide(const Trace& trace, const StepFilter& filter);
  void Add(DiffSide host);
  // Call this after the last Add.
  void Finish();
  auto Tie() {
    return std::tie(kind, timed_on_device, on_cpu, steps, scopes, scope_samples, ops, kernels,
                    collectives, memory_peaks, totals_, samples_, devices_);
  }

  std::string kind;
  bool timed_on_device = false;
  bool on_cpu = false;
  std::vector<TypicalStep> steps;
  std::map<std::string, Amount> scopes;
  // A scope's time in each sampled step. Ops that run side by side share each instant.
  std::map<std::string, std::vector<double>> scope_samples;
  std::map<OpIdentity, Amount> ops;
  std::map<std::string, Amount> kernels;
  std::map<std::string, Amount> collectives;
  std::map<std::string, double> memory_peaks;

 private:
  void SampleScopes(const Trace& trace, const std::vector<bool>& typical);
  void AddLaunches(const Trace& trace, const std::vector<bool>& typical);

  OpTotals totals_;
  size_t samples_ = 0;
  double devices_ = 0;
};

}  // namespace stepscope
