#include "analysis/ops/device_models.h"

#include <algorithm>

#include "base/csv.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr std::string_view kTable =
#include "peaks.csv.inc"
    ;

// In the order of Precision.
constexpr std::array<std::string_view, kPrecisions> kRateColumns{"vector", "4-bit",  "int8",  "fp8",
                                                                 "16-bit", "32-bit", "64-bit"};

std::vector<DeviceModel> ReadModels() {
  std::vector<DeviceModel> models;
  for (CsvReader table(kTable); table.Next();) {
    const auto text = [&](std::string_view column) { return table.Text(table.Column({column})); };
    const auto number = [&](std::string_view column) {
      return ParseNumber<double>(text(column)).value_or(0);
    };
    const std::vector<std::string_view> names = Split(text("names"), '|');
    DeviceModel model{.names = {names.begin(), names.end()},
                      .capability = static_cast<int>(number("capability")),
                      .cores = number("cores"),
                      .memory_bytes = number("memory_gb") * 1e9,
                      .bandwidth = number("gb_per_s") * 1e9};
    for (size_t i = 0; i < kPrecisions; ++i) model.flops[i] = number(kRateColumns[i]) * 1e12;
    models.push_back(std::move(model));
  }
  return models;
}

const std::vector<DeviceModel>& Models() {
  static const std::vector<DeviceModel> kModels = ReadModels();
  return kModels;
}

// Vendors round the size, and some count in GiB.
bool IsAbout(double recorded_bytes, double nominal_bytes) {
  return recorded_bytes > 0.9 * nominal_bytes && recorded_bytes < 1.15 * nominal_bytes;
}

}  // namespace

const DeviceModel* ModelNamed(const Device& device) {
  std::string name = ' ' + Lowercase(device.model) + ' ';
  std::replace_if(
      name.begin(), name.end(), [](char c) { return !IsLower(c) && !IsDigit(c); }, ' ');
  // Not every A100's name gives the size of its memory.
  if (!Contains(name, "gb ") && IsAbout(device.hardware.memory_bytes, 80e9)) name += "80gb ";
  const auto fits = [&](const std::string& spelling) {
    return std::ranges::all_of(Split(spelling, ' '), [&](std::string_view word) {
      return Contains(name, ' ' + Lowercase(word) + ' ');
    });
  };
  for (const DeviceModel& model : Models()) {
    if (std::ranges::any_of(model.names, fits)) return &model;
  }
  return nullptr;
}

std::vector<const DeviceModel*> ModelsLike(const Hardware& hardware) {
  std::vector<const DeviceModel*> alike;
  for (const DeviceModel& model : Models()) {
    if (model.capability > 0 && model.capability == hardware.capability &&
        model.names[0].starts_with("MI") == hardware.amd && model.cores == hardware.cores &&
        (model.memory_bytes == 0 || IsAbout(hardware.memory_bytes, model.memory_bytes)))
      alike.push_back(&model);
  }
  return alike;
}

}  // namespace stepscope
