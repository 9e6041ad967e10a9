#include "import/nsight/gpus.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/hash_map.h"
#include "base/intervals.h"

namespace stepscope::nsight {
namespace {

struct Model {
  std::string name;
  Hardware hardware;
};

// A row of TARGET_INFO_CUDA_DEVICE.
struct Mapping {
  int64_t gpu = 0;
  std::string uuid;  // Slices of one GPU under MIG differ only in this.
  int64_t multiprocessors = 0;
};

class Machine {
 public:
  explicit Machine(const Database& database) {
    database.ForEach("TARGET_INFO_GPU",
                     {"id", "name", "memoryBandwidth", "totalMemory", "smCount", "clockRate",
                      "computeMajor", "computeMinor", "cuDevice"},
                     [&](const DatabaseRow& row) { AddModel(row); });
    database.ForEach("TARGET_INFO_CUDA_DEVICE",
                     {"pid", "cudaId", "gpuId", "uuid", "numMultiprocessors"},
                     [&](const DatabaseRow& row) { AddMapping(row); });
    // A uuid matters only if the GPU has several MIG slices. Otherwise rows that lack it would
    // split the GPU in two.
    for (auto& [ordinal, mapping] : mappings_) {
      if (uuids_[mapping.gpu].size() < 2) mapping.uuid.clear();
    }
  }

  size_t gpu_count() const { return models_.size(); }

  const Mapping* MappingOf(Ordinal ordinal) const {
    const Mapping* own = Find(mappings_, ordinal);
    return own ? own : Find(mappings_, Ordinal{ordinal.device, kAnyProcess});
  }

  // The GPU that an ordinal means in a process that sees every GPU.
  int64_t GpuOf(int64_t ordinal) const { return FindOr(by_ordinal_, ordinal, ordinal); }
  Model ModelOf(int64_t gpu) const { return FindOr(models_, gpu, {}); }

  // The model that all of the machine's GPUs share, or an empty one if they differ.
  Model CommonModel() const {
    const bool alike = std::ranges::all_of(models_, [&](const auto& entry) {
      return entry.second.name == models_.begin()->second.name;
    });
    return alike && !models_.empty() ? models_.begin()->second : Model();
  }

 private:
  static constexpr uint64_t kAnyProcess = 0;

  void AddModel(const DatabaseRow& row) {
    const auto number = [&](int column) {
      return static_cast<double>(row.Integer(column).value_or(0));
    };
    const int64_t id = row.Integer(0).value_or(0);
    models_[id] = {std::string(row.Text(1)),
                   {0, number(2), number(3), number(4), number(5),
                    static_cast<int>(std::clamp(number(6) * 10 + number(7), 0.0, 1e4))}};
    if (row.Integer(8) >= 0) by_ordinal_.emplace(*row.Integer(8), id);
  }

  void AddMapping(const DatabaseRow& row) {
    if (!row.Integer(1) || row.Integer(2) < 0) return;
    // Events hold 24 bits of a process's id.
    const uint64_t process = static_cast<uint64_t>(row.Integer(0).value_or(0)) & 0xffffff;
    const Mapping mapping{*row.Integer(2), std::string(row.Text(3)), row.Integer(4).value_or(0)};
    mappings_[{*row.Integer(1), process}] = mapping;
    if (!mapping.uuid.empty()) uuids_[mapping.gpu].insert(mapping.uuid);
  }

  std::map<int64_t, Model> models_;
  std::map<int64_t, int64_t> by_ordinal_;
  std::map<Ordinal, Mapping> mappings_;
  std::map<int64_t, std::set<std::string>> uuids_;
};

double BusyTime(std::vector<TimeRange> kernels) {
  return static_cast<double>(IntervalSet(std::move(kernels)).total());
}

// Given processes that use the same ordinal, returns those that cannot have shared a GPU. NCCL
// refuses two ranks on one GPU, and processes that share one take turns, so their kernels seldom
// overlap.
std::vector<Ordinal> OnGpusOfTheirOwn(const std::vector<Ordinal>& sharers,
                                      const std::function<GpuUse(Ordinal)>& use_of) {
  constexpr double kLeastOverlap = 1.25;
  constexpr double kLeastShare = 0.05;
  std::vector<Ordinal> ranks;
  std::vector<double> busy;
  std::vector<TimeRange> all;
  for (const Ordinal sharer : sharers) {
    GpuUse use = use_of(sharer);
    if (use.communicates) ranks.push_back(sharer);
    all.insert(all.end(), use.kernels.begin(), use.kernels.end());
    busy.push_back(BusyTime(std::move(use.kernels)));
  }
  if (ranks.size() > 1) return ranks;
  ranks.clear();
  const double most = std::ranges::max(busy);
  double sum = 0;
  for (size_t i = 0; i < sharers.size(); ++i) {
    sum += busy[i];
    if (busy[i] > kLeastShare * most) ranks.push_back(sharers[i]);
  }
  return sum > kLeastOverlap * BusyTime(std::move(all)) ? ranks : std::vector<Ordinal>();
}

// Numbers each GPU by its ordinal, which is how the job knows it. If ordinals are ambiguous, it
// keeps the export's own number, or gets the next free one.
void Number(std::vector<Gpu>& gpus) {
  std::set<int64_t> taken;
  const bool by_ordinal = std::ranges::all_of(gpus, [&](const Gpu& gpu) {
    return taken.insert(gpu.ordinals[0].device).second &&
           gpu.ordinals[0].device == gpu.ordinals.back().device;
  });
  taken.clear();
  std::vector<Gpu*> unnumbered;
  for (Gpu& gpu : gpus) {
    if (by_ordinal) gpu.number = gpu.ordinals[0].device;
    if (!taken.insert(gpu.number).second) unnumbered.push_back(&gpu);
  }
  int64_t next = 0;
  for (Gpu* gpu : unnumbered) {
    while (!taken.insert(next).second) ++next;
    gpu->number = next;
  }
  std::ranges::sort(gpus, {}, &Gpu::number);
}

}  // namespace

std::vector<Gpu> FindGpus(const Database& database, const std::vector<Ordinal>& ordinals,
                          const std::function<GpuUse(Ordinal)>& use_of) {
  const Machine machine(database);
  std::map<std::pair<int64_t, std::string>, Gpu> known;
  std::map<int64_t, std::vector<Ordinal>> unmapped;
  for (const Ordinal ordinal : ordinals) {
    const Mapping* mapping = machine.MappingOf(ordinal);
    if (mapping == nullptr) {
      unmapped[ordinal.device].push_back(ordinal);
      continue;
    }
    Gpu& gpu = known[{mapping->gpu, mapping->uuid}];
    const Model model = machine.ModelOf(mapping->gpu);
    gpu = {mapping->gpu, model.name, model.hardware, std::move(gpu.ordinals)};
    if (mapping->multiprocessors > 0)
      gpu.hardware.cores = static_cast<double>(mapping->multiprocessors);
    gpu.ordinals.push_back(ordinal);
  }
  const bool has_mappings = !known.empty();
  std::vector<Gpu> guessed;
  for (const auto& [device, sharers] : unmapped) {
    std::vector<Ordinal> apart;
    if (sharers.size() > 1 && machine.gpu_count() != 1) apart = OnGpusOfTheirOwn(sharers, use_of);
    if (apart.size() < 2) apart.clear();
    const Model common = machine.CommonModel();
    const size_t first = guessed.size();
    for (const Ordinal ordinal : apart)
      guessed.push_back({device, common.name, common.hardware, {ordinal}, true});
    const int64_t id = machine.GpuOf(device);
    const Model model = machine.ModelOf(id);
    const Gpu usual{has_mappings ? id : device, model.name, model.hardware};
    Gpu& rest = apart.empty() ? known.try_emplace({id, ""}, usual).first->second : guessed[first];
    std::ranges::set_difference(sharers, apart, std::back_inserter(rest.ordinals));
  }
  std::vector<Gpu> gpus;
  gpus.reserve(known.size() + guessed.size());
  for (auto& [id, gpu] : known) gpus.push_back(std::move(gpu));
  gpus.insert(gpus.end(), guessed.begin(), guessed.end());
  for (Gpu& gpu : gpus) std::sort(gpu.ordinals.begin(), gpu.ordinals.end());
  Number(gpus);
  return gpus;
}

}  // namespace stepscope::nsight
