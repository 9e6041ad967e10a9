#include <algorithm>

#include "analysis/diagnosis/rule.h"
#include "base/statistics.h"

namespace stepscope::diagnosis {
namespace {

// A GPU's compiler times candidate kernels on the device, and their first run loads them.
void AddTuningToCompilation(HostFacts& host) {
  Ledger usual{};
  std::vector<double> values;
  for (size_t part = 0; part < kParts; ++part) {
    values.clear();
    for (const Cycle& cycle : host.cycles) values.push_back(cycle.parts[part]);
    usual[part] = MedianInPlace(values);
  }
  for (Cycle& cycle : host.cycles) {
    if (cycle.parts[kCompile] < cycle.parts.Total() / 2) continue;
    for (const Part part : {kCompute, kCopy, kLaunch, kRest}) {
      const double excess = std::max(0.0, cycle.parts[part] - usual[part]);
      cycle.parts[part] -= excess;
      cycle.parts[kCompile] += excess;
    }
  }
}

}  // namespace

Unchecked FindRecompile(Case& in) {
  if (!in.hosts[0].host_recorded) return kNoHostEvents;
  for (HostFacts& host : in.hosts) {
    if (host.device_kind == DeviceKind::kGpu && !host.cycles.empty()) AddTuningToCompilation(host);
  }
  const Loss loss = Loss::Largest(in, kCompile);
  const HostFacts& host = *loss.host;
  if (loss.mean < in.cycle / 100) return {};
  const auto count = std::count_if(host.cycles.begin(), host.cycles.end(), [&](const Cycle& cycle) {
    return cycle.parts[kCompile] > loss.mean / 10;
  });
  const std::string program = host.compiled.empty() ? "a program" : host.compiled;
  const bool explained = !host.compile_reason.empty() && host.compile_reason != "recompiled";
  Finding finding = FindingOf(
      in, loss, program,
      fmt::format("Devices wait {} a step while {} compiles {}, in {} of {} steps{}.",
                  FormatMs(loss.mean), host.host, program, count, host.cycles.size(),
                  explained ? ": " + host.compile_reason : ""),
      ByFramework(
          host, {"Pad inputs to a few fixed shapes, keep static arguments constant, and call "
                 "jax.jit once, outside the loop. jax_explain_cache_misses logs each cause.",
                 "Pad inputs to fixed shapes or use torch._dynamo.mark_dynamic. "
                 "TORCH_LOGS=recompiles logs each cause.",
                 "Give tf.function an input_signature, and pass tensors and not Python values.",
                 "Keep argument shapes and types the same from step to step; pad if they vary."}));
  finding.high = in.IsHigh(loss.mean);  // A compilation is never noise.
  in.findings.push_back(finding);
  in.Claim(host, kCompile);
  return {};
}

}  // namespace stepscope::diagnosis
