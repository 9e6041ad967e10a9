#include "analysis/memory/snapshot_findings.h"

#include <fmt/format.h>

#include "analysis/memory/holdings.h"
#include "base/text.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

// A job that makes this many allocations after a failure has caught it, as cuDNN's search does.
constexpr int64_t kAllocationsOfRecovery = 100;
// These are shares of the reserved memory. Less than the least is not worth a finding.
constexpr double kNotableWaste = 0.1;
constexpr double kHighWaste = 0.25;
constexpr double kLeastWastedBytes = 64 << 20;
constexpr size_t kFewestIterations = 4;
constexpr size_t kMostIterationsSampled = 64;
constexpr double kIterationsAhead = 10'000;  // A leak is high if it doubles the peak in these.
constexpr size_t kMostLeaks = 3;

std::string Bytes(auto amount) { return FormatValue(static_cast<double>(amount), Unit::kBytes); }

std::string Line(const CallStack& stack) {
  if (stack.function.empty()) return stack.source;
  return fmt::format("{} ({})", AfterLast(stack.source, "/"), stack.function);
}

class MemoryJudge {
 public:
  MemoryJudge(const Trace& trace, const DeviceMemory& memory, SnapshotFindings& found)
      : trace_(trace),
        stacks_(trace.snapshot->stacks),
        memory_(memory),
        found_(found),
        peak_(Holdings::At(memory, PeakOf(memory).change).total()) {
    for (const CallStack& stack : stacks_) by_source_.try_emplace(stack.source, &stack);
  }

  void Run() {
    const bool fragmented = memory_.failure && FindOutOfMemory(*memory_.failure);
    FindFragmentation(fragmented);
    FindLeaks();
  }

 private:
  auto BySource(const Holdings& holdings) const {
    return holdings.By(
        [&](const Holder& holder) { return std::string_view(stacks_[holder.stack].source); });
  }

  Failure& Add(std::string code, std::string subject, bool high) {
    return found_.list.emplace_back(Failure{
        .code = std::move(code), .subject = std::move(subject), .host = trace_.host, .high = high});
  }

  static std::string AdviseOnSize(const Holdings& holdings) {
    std::string advice;
    for (const auto& kind : holdings.By([](const Holder& holder) { return holder.kind; })) {
      constexpr std::array<std::string_view, 6> kFixes{
          "",
          " Sharding the parameters, or fewer bits, would free up to {}.",
          " Sharding the gradients would free up to {}.",
          " Sharding or offloading the optimizer's state would free up to {}.",
          " Activation checkpointing, or a smaller batch, would free up to {}.",
          " Computing in chunks, or a smaller batch, would free up to {}."};
      if (10 * kind.bytes >= holdings.total())
        advice +=
            fmt::format(fmt::runtime(kFixes[static_cast<size_t>(kind.key)]), Bytes(kind.bytes));
    }
    return advice.empty() ? " Use a smaller batch, recompute activations, or shard the model."
                          : advice;
  }

  // Returns whether the cause is fragmentation.
  bool FindOutOfMemory(const OutOfMemory& failure) {
    const Holdings holdings = Holdings::At(memory_, failure.at.change);
    const int64_t reserved = std::max(holdings.total(), ReservedAt(memory_, failure.at.change));
    const int64_t cached = reserved - holdings.total();
    const int64_t available = cached + failure.device_free.value_or(0);
    const bool fragmented = failure.requested && *failure.requested <= available && cached > 0 &&
                            *failure.requested > failure.device_free.value_or(0);
    const auto later =
        std::count_if(memory_.changes.begin() + failure.at.change, memory_.changes.end(),
                      [](const MemoryChange& change) { return change.bytes > 0; });
    const CallStack& stack = stacks_[failure.stack];
    Failure& finding = Add("out-of-memory", stack.source, later < kAllocationsOfRecovery);
    std::string& text = finding.evidence;
    text = fmt::format("{} on {} ran out of memory at {}", memory_.name, trace_.host, Line(stack));
    if (failure.requested) text += ", which asked for " + Bytes(*failure.requested);
    text += fmt::format(". {} was held and {} reserved", Bytes(holdings.total()), Bytes(reserved));
    text += failure.device_free
                ? fmt::format(", and the device had {} free.", Bytes(*failure.device_free))
                : ".";
    finding.bytes = {{"held", holdings.total()}, {"reserved", reserved}};
    if (failure.requested) finding.bytes.emplace_back("requested", *failure.requested);
    if (failure.device_free) finding.bytes.emplace_back("device_free", *failure.device_free);
    if (fragmented) {
      text +=
          fmt::format(" The cause is fragmentation: {} was unused, but in no piece large enough.",
                      Bytes(available));
      finding.advice = fmt::format(
          "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, which would free up to {}.",
          Bytes(cached));
    } else if (failure.requested && failure.device_free && *failure.requested > available) {
      text += " The cause is size: the request is larger than all unused memory together.";
      finding.advice = fmt::format(
          "Free at least {}.{}", Bytes(*failure.requested - available),
          *failure.requested > reserved + *failure.device_free
              ? " The request alone is more than the process can have, so make that tensor smaller."
              : AdviseOnSize(holdings));
    } else {
      finding.advice = AdviseOnSize(holdings).substr(1);
      if (failure.requested <= failure.device_free && failure.requested)
        finding.advice =
            "The device had room, so look for a limit such as set_per_process_memory_fraction. " +
            finding.advice;
    }
    std::vector<std::string> largest;
    for (const auto& line : BySource(holdings)) {
      if (largest.size() < 3)
        largest.push_back(
            fmt::format("{} by {}", Bytes(line.bytes), Line(*by_source_.at(line.key))));
    }
    if (!largest.empty())
      text += fmt::format(" The most was held as follows: {}.", fmt::join(largest, ", "));
    if (!finding.high) text += fmt::format(" The job went on, with {} more allocations.", later);
    return fragmented && finding.high;
  }

  // Free memory that the peak needs anyway is not wasted.
  void FindFragmentation(bool caused_failure) {
    const std::vector<Pin> pins = FindPins(*trace_.snapshot, memory_);
    double pinned = 0;
    for (const Pin& pin : pins) pinned += pin.free_bytes;
    const auto reserved = static_cast<double>(ReservedAt(memory_, SIZE_MAX));
    const double wasted =
        caused_failure ? pinned : std::min(pinned, reserved - static_cast<double>(peak_));
    if (pins.empty() ||
        (!caused_failure && wasted < std::max(kLeastWastedBytes, kNotableWaste * reserved)))
      return;
    const Pin& top = pins[0];
    Failure& finding =
        Add("fragmentation", top.stack->source, caused_failure || wasted >= kHighWaste * reserved);
    finding.evidence = fmt::format(
        "{} on {} has {} reserved for a peak of {}. {} is free but cannot be given back, because "
        "live blocks pin its segments. Those of {} pin the most: {} in {} block{} pin {}.",
        memory_.name, trace_.host, Bytes(reserved), Bytes(peak_), Bytes(pinned), Line(*top.stack),
        Bytes(top.bytes), top.blocks, top.blocks == 1 ? "" : "s", Bytes(top.free_bytes));
    finding.advice = fmt::format(
        "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or allocate those long-lived "
        "tensors before the loop. That would free up to {}.",
        Bytes(wasted));
    finding.bytes = {{"wasted", wasted}, {"pinned", pinned}, {"reserved", reserved}};
  }

  void FindLeaks() {
    // The first iteration makes the optimizer's state and fills caches.
    if (memory_.iterations.size() < kFewestIterations) return;
    const size_t skipped = memory_.iterations.size() > kFewestIterations ? 1 : 0;
    const std::span<const Moment> all = std::span(memory_.iterations).subspan(skipped);
    ++found_.with_iterations;
    const size_t stride = all.size() / kMostIterationsSampled + 1;
    const size_t samples = (all.size() - 1) / stride + 1;
    std::map<std::string_view, std::vector<int64_t>> series;
    std::vector<int64_t> totals;
    Holdings holdings(memory_);
    for (size_t i = 0; i < samples; ++i) {
      holdings.MoveTo(all[i * stride].change);
      totals.push_back(holdings.total());
      for (const auto& line : BySource(holdings))
        series.try_emplace(line.key, samples).first->second[i] = line.bytes;
    }
    holdings.MoveTo(SIZE_MAX);
    const auto iterations = static_cast<double>((samples - 1) * stride);
    size_t leaks = 0;
    for (const auto& line : BySource(holdings)) {
      const std::vector<int64_t>* bytes = Find(series, line.key);
      // A line that only replaces what was allocated before the recording adds nothing to the
      // total.
      if (bytes == nullptr || !KeepsGrowing(*bytes) || line.bytes < bytes->back() ||
          2 * (totals.back() - totals[0]) < bytes->back() - bytes->front() || ++leaks > kMostLeaks)
        continue;
      const double growth = static_cast<double>(bytes->back() - bytes->front()) / iterations;
      const CallStack& stack = *by_source_.at(line.key);
      Failure& finding =
          Add("memory-leak", stack.source, growth * kIterationsAhead > static_cast<double>(peak_));
      finding.evidence = fmt::format(
          "On {} of {}, what {} allocates grows by {} in each of {:.0f} iterations, and is {} at "
          "the end.",
          memory_.name, trace_.host, Line(stack), Bytes(growth), iterations, Bytes(line.bytes));
      finding.advice = fmt::format(
          "Something keeps these tensors from every iteration, such as a list of losses or "
          "outputs, or a graph that one of them holds. Keep item() or detach().cpu() instead. That "
          "would free {} now, and {} more in each iteration.",
          Bytes(line.bytes), Bytes(growth));
      finding.bytes = {{"growth", growth}, {"held", line.bytes}};
    }
  }

  // It never falls, rises three times or more, and still rises in the last third.
  static bool KeepsGrowing(const std::vector<int64_t>& bytes) {
    size_t rises = 0;
    for (size_t i = 1; i < bytes.size(); ++i) rises += bytes[i] > bytes[i - 1] ? 1 : 0;
    return std::ranges::is_sorted(bytes) && rises >= 3 &&
           bytes.back() > bytes[(bytes.size() - 1) * 2 / 3];
  }

  const Trace& trace_;
  const std::vector<CallStack>& stacks_;
  const DeviceMemory& memory_;
  SnapshotFindings& found_;
  int64_t peak_;
  std::map<std::string_view, const CallStack*> by_source_;
};

}  // namespace

SnapshotFindings JudgeSnapshot(const Trace& trace) {
  if (!trace.snapshot) return {};
  SnapshotFindings found{.snapshots = 1};
  for (const DeviceMemory& memory : trace.snapshot->devices)
    MemoryJudge(trace, memory, found).Run();
  return found;
}

}  // namespace stepscope
