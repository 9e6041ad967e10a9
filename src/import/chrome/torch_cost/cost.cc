#include "import/chrome/torch_cost/cost.h"

#include "base/text.h"
#include "import/chrome/torch_cost/formulas.h"

namespace stepscope::chrome {
namespace {

const Formula* FormulaOf(std::string_view name) {
  static const Formulas kFormulas = [] {
    Formulas formulas;
    for (const auto add : {AddProducts, AddAttention, AddElementwise, AddReductions, AddIndexing})
      add(formulas);
    return formulas;
  }();
  ConsumePrefix(name, "aten::");
  ConsumeSuffix(name, "_");
  return kFormulas.Find(name);
}

}  // namespace

void Formulas::Add(std::string_view names, const Formula& formula) {
  for (const std::string_view name : Split(names, ' ')) by_name_[name] = formula;
}

Cost CostFrom(double flops, double bytes, Basis basis) {
  return Known(flops) ? Cost{.flops = flops, .bytes = Known(bytes), .basis = basis} : Cost();
}

Cost CostOfMoving(double bytes, Basis basis) {
  return Known(bytes) ? CostFrom(0, bytes, basis) : Cost();
}

Cost OperatorCost(std::string_view name, const RawEvent& event) {
  if (IsInductorKernel(name)) return InductorCost(name, Call(event));
  const Formula* formula = FormulaOf(name);
  if (formula == nullptr) return {};
  const Call call(event);
  Cost cost = call.size() > 0 ? formula->cost(call) : Cost();
  cost.fusible = formula->fusible;
  return cost;
}

bool CostReadsScalars(std::string_view name) {
  const Formula* formula = FormulaOf(name);
  return formula ? formula->reads_scalars : IsInductorKernel(name);
}

// The type is the first argument of a template: "FusedAdamMathFunctor<float, 4, ...".
uint8_t ElementBytesOfKernel(std::string_view kernel) {
  size_t at = kernel.find("CatArrayBatchedCopy");
  if (Contains(kernel, "multi_tensor_apply_kernel")) at = kernel.find("Functor");
  at = kernel.find('<', at);
  if (at == std::string_view::npos) return 0;
  const std::string_view type = Before(Before(kernel.substr(at + 1), ","), ">");
  if (Contains(type, "OpaqueType<"))
    return ParseNumber<uint8_t>(Before(AfterLast(type, "<"), "u")).value_or(0);
  const std::optional<ElementType> named = ElementType::Named(type);
  return named ? static_cast<uint8_t>(named->bytes) : 0;
}

}  // namespace stepscope::chrome
