#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tuple>

#include "analysis/analysis.h"
#include "analysis/common/program_names.h"
#include "analysis/common/rows.h"

namespace stepscope {
namespace {

struct Launch {
  std::string kernel;
  std::string grid;
  std::string block;
  std::optional<uint32_t> registers;
  std::optional<uint32_t> shared_bytes;
  std::optional<double> occupancy;
  std::string op;
  std::string collective;
  std::optional<double> message_bytes;
  std::optional<uint32_t> group_size;
  std::optional<bool> tensor_cores;
  ProgramKey program;
  std::string scope;
  std::string source;

  auto shape() const { return std::tie(grid, block, registers, shared_bytes, occupancy); }
  auto operator<=>(const Launch&) const = default;
};

struct Times {
  int64_t count = 0;
  PicoSum total = 0;
  Picos min = std::numeric_limits<Picos>::max();
  Picos max = 0;

  void Add(const Times& more) {
    count += more.count;
    total += more.total;
    min = std::min(min, more.min);
    max = std::max(max, more.max);
  }
};

struct KernelRow : Launch, Times {
  double share = 0;
  int64_t shapes = 0;
};

using Row = const KernelRow&;
const Schema<KernelRow>::Fields kKernelFields{
    {"kernel", Unit::kText, &Launch::kernel, "The kernel's name."},
    {"count", Unit::kInteger, &Times::count, "Launches on all devices."},
    {"total_ms", Unit::kMs, &Times::total, "The sum of their durations as recorded."},
    {"share", Unit::kFraction, &KernelRow::share,
     "Its share of all kernel time, before --filter is applied."},
    {"mean_ms", Unit::kMs, [](Row r) { return ToMs(r.total) / static_cast<double>(r.count); },
     "The mean time of one launch."},
    {"min_ms", Unit::kMs, [](Row r) { return ToMs(r.min); }, "The time of the shortest launch.",
     kDetail},
    {"max_ms", Unit::kMs, [](Row r) { return ToMs(r.max); }, "The time of the longest launch.",
     kDetail},
    {"grid", Unit::kText, &Launch::grid, "The number of blocks, as x,y,z."},
    {"block", Unit::kText, &Launch::block, "The number of threads in a block, as x,y,z."},
    {"registers", Unit::kInteger, &Launch::registers, "The number of registers for each thread."},
    {"shared_bytes", Unit::kBytes, [](Row r) { return std::optional<double>(r.shared_bytes); },
     "Shared memory for each block.", kDetail},
    {"occupancy", Unit::kFraction, &Launch::occupancy,
     "The recorder's estimate of the share of warp slots in use."},
    {"tensor_cores", Unit::kFlag, &Launch::tensor_cores,
     "Whether its name shows tensor or matrix cores. Null for a product whose name does not say."},
};

const Schema<KernelRow> kKernels{
    "kernels",
    "One row for each kernel name, most time first. Logged copies and memsets are not kernels. "
    "The launch shape is the one with the most time.",
    kKernelFields,
    {{"shapes", Unit::kInteger, &KernelRow::shapes, "How many launch shapes it had.", kDetail}}};

const Schema<KernelRow> kLaunches{
    "launches",
    "One row for each combination of kernel, launch shape, op and message size.",
    kKernelFields,
    {{"op", Unit::kText, &Launch::op, "The op that it ran for."},
     {"scope", Unit::kText, &Launch::scope, "That op's path in the model."},
     {"source", Unit::kText, &Launch::source, "The file and line that made the op.", kDetail},
     {"program", Unit::kText, [](Row r) { return std::string_view(r.program.name); },
      "The compiled program that holds the op.", kDetail},
     {"program_id", Unit::kText, [](Row r) { return std::string_view(r.program.id); },
      "Tells programs of one name apart.", kDetail},
     {"collective", Unit::kText, &Launch::collective,
      "The kind of collective, from NCCL's arguments or the kernel's name (PyTorch).", kDetail},
     {"message_bytes", Unit::kBytes, &Launch::message_bytes, "One rank's share of that collective.",
      kDetail},
     {"group_size", Unit::kInteger, &Launch::group_size, "The ranks that take part in it.",
      kDetail}}};

std::string Dimensions(const std::array<uint32_t, 3>& size) {
  return size[0] == 0 ? "" : fmt::format("{},{},{}", size[0], size[1], size[2]);
}

// The launches must be in order of kernel and shape.
std::vector<KernelRow> ByName(const std::vector<KernelRow>& launches) {
  std::vector<KernelRow> kernels;
  PicoSum shape_time = 0;
  PicoSum best_time = 0;
  for (size_t i = 0; i < launches.size(); ++i) {
    const Launch& launch = launches[i];
    const bool new_kernel = i == 0 || launch.kernel != launches[i - 1].kernel;
    if (new_kernel) {
      kernels.push_back({launch});
      best_time = 0;
    }
    KernelRow& kernel = kernels.back();
    if (new_kernel || launch.shape() != launches[i - 1].shape()) {
      ++kernel.shapes;
      shape_time = 0;
    }
    kernel.Add(launches[i]);
    kernel.share += launches[i].share;
    shape_time += launches[i].total;
    if (shape_time > best_time) static_cast<Launch&>(kernel) = launch;
    best_time = std::max(best_time, shape_time);
  }
  return kernels;
}

class Kernels : public Analysis {
 public:
  using Analysis::Analysis;

  struct Summary {
    std::map<Launch, Times> launches;
    std::vector<ProgramKey> programs;
  };

  Summary Summarize(const Trace& trace) const {
    const SelectedSteps selected(trace, steps_);
    std::vector<Times> by_label(trace.labels.size());
    for (const Device& device : trace.devices) {
      for (size_t item = 0; device.kind == DeviceKind::kGpu && item < device.work.size(); ++item) {
        if (!selected.Has(device.work.step[item])) continue;
        const EventId event = device.work.event[item];
        const Picos duration =
            FindOr(trace.recorded_durations, event, trace.events.duration[event]);
        by_label[trace.events.label[event]].Add({1, duration, duration, duration});
      }
    }
    for (const Untimed& untimed : trace.untimed) {
      const Picos each = untimed.duration / untimed.count;
      if (!steps_.active())
        by_label[untimed.label].Add({untimed.count, untimed.duration, each, each});
    }
    Summary summary{{}, Collect(trace.programs, [](auto& program) { return KeyOf(program); })};
    for (LabelId id = 0; id < by_label.size(); ++id) {
      const Label& label = trace.labels[id];
      if (label.role != Role::kKernel || by_label[id].count == 0) continue;
      const LaunchShape& shape = label.shape;
      const Op op = label.op == kNone ? Op() : trace.ops[label.op];
      summary
          .launches[{std::string(label.name), Dimensions(shape.grid), Dimensions(shape.block),
                     shape.registers, shape.shared_bytes, shape.occupancy, std::string(op.name),
                     std::string(label.collective.kind), label.collective.message_bytes,
                     label.collective.group_size, label.traits.tensor_cores,
                     KeyOf(trace, op.program), std::string(op.scope), std::string(op.source)}]
          .Add(by_label[id]);
    }
    return summary;
  }

  void Merge(Summary host) {
    AddUp(merged_, std::move(host.launches));
    pairing_.AddHost(host.programs);
  }

  void Finish(Result& result) {
    PicoSum all = 0;
    std::map<Launch, Times> paired;
    for (const auto& [launch, times] : merged_) {
      Launch key = launch;
      key.program = pairing_.Paired(launch.program);
      paired[std::move(key)].Add(times);
      all += times.total;
    }
    std::vector<KernelRow> launches;
    for (const auto& [launch, times] : paired) {
      if (!text_.KeepsAny({launch.kernel, launch.op})) continue;
      launches.push_back({launch, times, ToMs(times.total) / ToMs(all)});
    }
    std::vector<KernelRow> kernels = ByName(launches);
    for (auto* rows : {&kernels, &launches}) SortLargestFirst(*rows, &Times::total);
    result.tables.push_back(kKernels.Fill(kernels));
    result.tables.push_back(kLaunches.Fill(launches));
    if (merged_.empty() && !steps_.active()) {
      result.caveats.Add("no-kernels",
                         "The capture holds no GPU kernels. `ops` covers TPU and CPU work, and "
                         "nsys-jax archives.");
    }
  }

 private:
  std::map<Launch, Times> merged_;
  ProgramPairing pairing_;
};

}  // namespace

Command DeclareKernels() {
  return {
      .name = "kernels",
      .summary = "GPU kernels, with launch shape, registers, occupancy and tensor-core use.",
      .options = {FilterOption("Only kernels with this text, in any case, in their name or op.")},
      .tables = {kKernels.spec(), kLaunches.spec()},
      .work = Start<Kernels>,
      // Totals by name need no ops and no steps, so most of an Nsight export can stay unread.
      .reads = [](const Request& request) {
        const bool totals_only = request.shown_table == kKernels.spec()->name &&
                                 !TextFilter(request).active() && !StepFilter(request).active();
        return totals_only ? Reads::kDeviceEvents : Reads::kAllEvents;
      }};
}

}  // namespace stepscope
