#pragma once

#include <span>
#include <vector>

#include "trace/trace.h"

// Tells a model's repeated layers apart, by their scopes or by the order of their work.
namespace stepscope {

// A part of a scope that ends in a number, such as "layer_3" in "model/layer_3/mlp".
struct NumberedScope {
  std::string_view stem;
  int64_t number = 0;
  std::string_view inner;  // The rest of the scope.
};

// Outermost first. Numbered steps, batches and the like are left out.
std::vector<NumberedScope> NumberedParts(std::string_view scope);

struct LayerPlace {
  int64_t layer = -1;  // Negative outside all layers.
  LayerPart part = LayerPart::kOther;
};

// Both take some items of a device's work, in order, and return the place of each. The result is
// empty unless two or more layers are found.
//
// A transformer has one attention in each layer.
std::vector<LayerPlace> LayersByAttention(const Trace& trace, const Work& work,
                                          std::span<const uint32_t> items);
// Any other model repeats the same ops.
std::vector<LayerPlace> LayersByRepeats(const Trace& trace, const Work& work,
                                        std::span<const uint32_t> items);

}  // namespace stepscope
