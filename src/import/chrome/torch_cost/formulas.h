#pragma once

#include <functional>

#include "base/hash_map.h"
#include "import/chrome/torch_cost/call.h"
#include "trace/cost.h"

// The table of formulas for PyTorch's operators. Arguments are in the order of PyTorch's
// native_functions.yaml, or of a library's own registration.
namespace stepscope::chrome {

constexpr size_t kAbsent = SIZE_MAX;  // The position of an argument that an operator lacks.
constexpr double kIndexBytes = 8;

struct Formula {
  std::function<Cost(const Call&)> cost;
  bool reads_scalars = false;
  bool fusible = false;
};

// By name, without "aten::" or the underscore that ends the name of an in-place operator.
class Formulas {
 public:
  // Takes names with spaces between them, which must outlive the table.
  void Add(std::string_view names, const Formula& formula);
  const Formula* Find(std::string_view name) const { return stepscope::Find(by_name_, name); }

 private:
  HashMap<std::string_view, Formula> by_name_;
};

// Returns an unknown cost if the FLOPs are unknown.
Cost CostFrom(double flops, double bytes, Basis basis = Basis::kCounted);
// The cost of an operator that does no arithmetic. It is unknown if the bytes are.
Cost CostOfMoving(double bytes, Basis basis = Basis::kCounted);

void AddProducts(Formulas& formulas);
void AddAttention(Formulas& formulas);
void AddElementwise(Formulas& formulas);
void AddReductions(Formulas& formulas);
void AddIndexing(Formulas& formulas);

// Inductor names each kernel afresh, so those are not in the table.
bool IsInductorKernel(std::string_view name);
Cost InductorCost(std::string_view name, const Call& call);

}  // namespace stepscope::chrome
