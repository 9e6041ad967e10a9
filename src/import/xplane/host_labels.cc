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

bool AsStepMarker(const Stats& stats, Label& label) {
  const std::string_view name = label.name;
  const bool root = stats.IntegerOr(Key::kRoot, 0) != 0;
  if (IsAnyOf(name, {"FunctionRun", "SessionRun", "RunGraph", "ExecutorState::Process"})) {
    if (root) label.role = Role::kImplicitStep;
    label.subject = name;
    return true;
  }
  if (root || name == "TraceContext" || stats.Has(Key::kStepName)) {
    label.role = Role::kStep;
  } else if (stats.Has(Key::kStepNum)) {
    label.role = Role::kImplicitStep;
  } else {
    return false;
  }
  label.subject = stats.Text(Key::kGraphType);
  if (label.subject.empty()) label.subject = ParseStepName(name).kind;
  return true;
}

// "$loader.py:12 next_batch"
void AsPythonFrame(Label& label) {
  label.role = Role::kPythonFrame;
  const std::string_view file = Before(label.name.substr(1), ":");
  if (IsLoaderFrame(file, AfterLast(label.name, " "))) label.activity = Activity::kInput;
}

void AsTensorFlowOp(Label& label, TraceBuilder& builder) {
  const std::string_view type = hlo::ParseFrameworkName(label.name).type;
  label.op = AddFrameworkOp(label.name, builder);
  if (type.starts_with("IteratorGetNext")) {
    label.role = Role::kInputWait;
    label.activity = Activity::kInput;
  } else if (type == "Dataset") {
    label.role = Role::kInputStage;
    label.activity = Activity::kInput;
  } else {
    label.role = Role::kOperator;
    label.activity = type.starts_with("Collective") ? Activity::kCommunication : Activity::kCompute;
  }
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

Label HostLabel(const Described& event, Programs& programs, TraceBuilder& builder) {
  const Stats& stats = event.stats;
  Label label{.name = event.metadata.name};
  std::string_view inner = label.name;
  if (stats.Has(Key::kCorrelationId)) {
    label.role = Role::kLaunch;
  } else if (IsAnyOf(inner, {"MemoryAllocation", "MemoryDeallocation"})) {
    label.subject = stats.Text(Key::kAllocator);
    label.owner = stats.Text(Key::kTfOp);
    if (!label.subject.empty()) label.tensor = stats.Text(Key::kShape);
  } else if (AsStepMarker(stats, label)) {
    return label;
  } else if (stats.Has(Key::kHloOp) && !StartsWithAny(inner, {"Thunk", "XlaAutotuner"}) &&
             (stats.Has(Key::kHloModule) || stats.Has(Key::kProgramId))) {
    const XlaOp found = AddXlaOp(stats.Text(Key::kHloOp), event, programs, builder);
    label = {.name = label.name,
             .role = Role::kOp,
             .activity = found.activity,
             .op = found.op,
             .collective = found.collective};
  } else if (inner.starts_with('$')) {
    AsPythonFrame(label);
  } else if (ConsumePrefix(inner, "PjitFunction(") || ConsumePrefix(inner, "PmapFunction(") ||
             ConsumePrefix(inner, "JaxCompiledFunction(")) {
    ConsumeSuffix(inner, ")");
    label = {.name = label.name, .role = Role::kDispatch, .subject = inner};
  } else if (ConsumeSuffix(inner, ":XLA GPU module")) {
    label = {.name = label.name, .role = Role::kEnqueue, .subject = inner};
  } else if (IsCompilerBackend(inner)) {
    label.role = Role::kCompile;
    label.activity = Activity::kCompile;
    label.subject = stats.Text(stats.Has(Key::kModule) ? Key::kModule : Key::kName);
  } else if (IsTracingOrLowering(inner)) {
    label.activity = Activity::kCompile;
  } else if (IsTensorFlowOp(inner)) {
    AsTensorFlowOp(label, builder);
  } else if (inner.starts_with("IteratorGetNext") && inner.ends_with("::DoCompute")) {
    label.role = Role::kInputWait;
    label.activity = Activity::kInput;
  } else if (stats.Has(Key::kLoaderStage) || inner.starts_with("InstantiatedCapturedFunction::")) {
    label.role = Role::kInputStage;
    label.activity = Activity::kInput;
  } else if (stats.IntegerOr(Key::kAsync, 0) != 0) {
    label.role = Role::kInFlight;
  } else if (NamesLoader(inner)) {
    label.activity = Activity::kInput;
  }
  return label;
}

}  // namespace stepscope::xplane
