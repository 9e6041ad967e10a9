#pragma once

#include <array>
#include <map>
#include <string>

#include "analysis/common/selection.h"

// Adds up the time of each of a model's repeated layers.
namespace stepscope {

struct LayerSums {
  std::array<double, kLayerParts> parts{};  // In milliseconds, over all samples.
  // The samples in which the layer is clearly slower, or faster, than that sample's median layer.
  double slower = 0;
  double faster = 0;
  std::string scope;

  double Total() const;
  void Add(const LayerSums& more);
};

// Layers of one type, such as those of a decoder. A sample is one step on one device.
struct StackSums {
  double samples = 0;
  double all_ms = 0;  // Of all work in those samples, in a layer or not.
  std::string basis;
  std::map<int64_t, LayerSums> layers;

  void Add(const StackSums& more);
};

// A layer differs from the median layer if its time is this share away from that one's.
constexpr double kLayerDifference = 0.15;

// The stacks by name. Takes steps of one kind, or none for a capture that has no steps.
std::map<std::string, StackSums> SumLayers(const Trace& trace, const TypicalSteps& steps);

}  // namespace stepscope
