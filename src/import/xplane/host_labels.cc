// Makes the labels of events on host threads.

#include "base/text.h"
#include "hlo/framework_name.h"
#include "import/names/loaders.h"
#include "import/names/tensorflow.h"
#include "import/xplane/labels.h"

namespace stepscope::xplane {
namespace {

bool IsCompilerBackend(std::string_view name) {
  return name.starts_with("backend_compile") || name.ends_with("Client::Compile") ||
         name.ends_with("Client::CompileAndLoad") || name.ends_with("Compiler::RunBackend") ||
         IsAnyOf(name, {"TfrtTpuCompiler::Compile", "PJRT_Client_Compile", "XlaCompile"});
}

bool IsTracingOrLowering(std::string_view name) {
  return name.starts_with("trace_to_jaxpr") ||
         IsAnyOf(name, {"lower_sharding_computation", "lower_parallel_callable",
                        "lower_mesh_computation", "lower_xla_callable"});
}

std::optional<Label> StepMarkerLabel(std::string_view name, const Stats& stats) {
  const bool root = stats.IntegerOr(Key::kRoot, 0) != 0;
  if (IsAnyOf(name, {"FunctionRun", "SessionRun", "RunGraph", "ExecutorState::Process"}))
    return Label{.name = name, .role = root ? Role::kImplicitStep : Role::kOther, .subject = name};
  const bool marked = root || name == "TraceContext" || stats.Has(Key::kStepName);
  if (!marked && !stats.Has(Key::kStepNum)) return std::nullopt;
  const std::string_view type = stats.Text(Key::kGraphType);
  return Label{.name = name,
               .role = marked ? Role::kStep : Role::kImplicitStep,
               .subject = type.empty() ? ParseStepName(name).kind : type};
}

// "$loader.py:12 next_batch"
Label PythonFrameLabel(std::string_view name) {
  const bool loads = IsLoaderFrame(Before(name.substr(1), ":"), AfterLast(name, " "));
  return {name, Role::kPythonFrame, loads ? Activity::kInput : Activity::kNone};
}

Label TensorFlowOpLabel(std::string_view name, TraceBuilder& builder) {
  const std::string_view type = hlo::ParseFrameworkName(name).type;
  const OpId op = AddFrameworkOp(name, builder);
  if (type.starts_with("IteratorGetNext")) return {name, Role::kInputWait, Activity::kInput, op};
  if (type == "Dataset") return {name, Role::kInputStage, Activity::kInput, op};
  const bool communicates = type.starts_with("Collective");
  return {name, Role::kOperator, communicates ? Activity::kCommunication : Activity::kCompute, op};
}

}  // namespace

StepName ParseStepName(std::string_view text) {
  const std::string_view last = AfterLast(text, " ");
  const std::optional<int64_t> number = ParseNumber<int64_t>(last);
  if (!number) return {text};
  text.remove_suffix(last.size());
  ConsumeSuffix(text, " ");
  return {text, number};
}

Label HostLabel(const Described& event) {
  const Stats& stats = event.stats;
  const std::string_view name = event.metadata.name;
  if (stats.Has(Key::kCorrelationId)) return {name, Role::kLaunch};
  if (IsAnyOf(name, {"MemoryAllocation", "MemoryDeallocation"})) {
    Label label{
        .name = name, .subject = stats.Text(Key::kAllocator), .owner = stats.Text(Key::kTfOp)};
    if (!label.subject.empty()) label.tensor = stats.Text(Key::kShape);
    return label;
  }
  if (const std::optional<Label> marker = StepMarkerLabel(name, stats)) return *marker;
  if (stats.Has(Key::kHloOp) && !StartsWithAny(name, {"Thunk", "XlaAutotuner"}) &&
      (stats.Has(Key::kHloModule) || stats.Has(Key::kProgramId))) {
    return AddXlaOp(stats.Text(Key::kHloOp), event).label;
  }
  if (name.starts_with(kCpuOpEndPrefix)) return {name};
  if (name.starts_with('$')) return PythonFrameLabel(name);
  std::string_view function = name;
  if (ConsumePrefix(function, "PjitFunction(") || ConsumePrefix(function, "PmapFunction(") ||
      ConsumePrefix(function, "JaxCompiledFunction(")) {
    ConsumeSuffix(function, ")");
    return {.name = name, .role = Role::kDispatch, .subject = function};
  }
  if (ConsumeSuffix(function, ":XLA GPU module"))
    return {.name = name, .role = Role::kEnqueue, .subject = function};
  if (IsCompilerBackend(name)) {
    const auto program = stats.Text(stats.Has(Key::kModule) ? Key::kModule : Key::kName);
    return {
        .name = name, .role = Role::kCompile, .activity = Activity::kCompile, .subject = program};
  }
  if (IsTracingOrLowering(name)) return {.name = name, .activity = Activity::kCompile};
  if (IsTensorFlowOp(name)) return TensorFlowOpLabel(name, event.builder);
  if (name.starts_with("IteratorGetNext") && name.ends_with("::DoCompute"))
    return {name, Role::kInputWait, Activity::kInput};
  if (stats.Has(Key::kLoaderStage) || name.starts_with("InstantiatedCapturedFunction::"))
    return {name, Role::kInputStage, Activity::kInput};
  if (stats.IntegerOr(Key::kAsync, 0) != 0) return {name, Role::kInFlight};
  return {.name = name, .activity = NamesLoader(name) ? Activity::kInput : Activity::kNone};
}

}  // namespace stepscope::xplane
