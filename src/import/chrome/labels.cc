#include "import/chrome/labels.h"

#include <algorithm>

#include "base/text.h"
#include "import/chrome/parse/json.h"
#include "import/chrome/torch_cost/cost.h"
#include "import/names/communication.h"
#include "import/names/loaders.h"
#include "import/names/pytorch.h"

namespace stepscope::chrome {
namespace {

std::optional<uint32_t> SmallCount(std::string_view value) {
  const int64_t number = IntegerOf(value).value_or(-1);
  return number >= 0 && number <= UINT32_MAX ? std::optional<uint32_t>(number) : std::nullopt;
}

std::array<uint32_t, 3> Dimensions(std::string_view value) {
  std::string numbers = TextOf(value);
  std::ranges::replace_if(
      numbers, [](char c) { return !IsDigit(c); }, ' ');
  const std::vector<std::string_view> parts = Split(numbers, ' ');
  std::array<uint32_t, 3> size{};
  for (size_t i = 0; parts.size() == size.size() && i < size.size(); ++i) {
    size[i] = SmallCount(parts[i]).value_or(0);
  }
  return size;
}

LaunchShape LaunchShapeOf(const RawEvent& event) {
  LaunchShape shape{Dimensions(event[Arg::kGrid]), Dimensions(event[Arg::kBlock]),
                    SmallCount(event[Arg::kRegisters]), SmallCount(event[Arg::kSharedMemory])};
  // Kineto also writes zero when it cannot work the occupancy out.
  const double percent = ParseNumber<double>(Unquoted(event[Arg::kOccupancy])).value_or(0);
  if (percent > 0 && percent <= 100) shape.occupancy = percent / 100;
  return shape;
}

// "3 [0, 4]". Groups that were made by splitting another can share a name.
std::string GroupOf(const RawEvent& event) {
  const std::string name = TextOf(event[Arg::kGroupName]);
  const std::string ranks = TextOf(event[Arg::kGroupRanks]);
  return name.empty() || ranks.empty() ? name + ranks : name + ' ' + ranks;
}

// The message is one rank's share: what it gives to a gather, or gets from a scatter.
Collective RecordedCollective(const RawEvent& event, std::string_view kind_by_name,
                              std::string_view group) {
  const std::string_view recorded = CollectiveKind(TextOf(event[Arg::kCollective]));
  Collective collective{.kind = recorded.empty() ? kind_by_name : recorded,
                        .group = group,
                        .group_size = SmallCount(event[Arg::kGroupSize])};
  if (const std::optional<uint32_t> peer = SmallCount(event[Arg::kPeerRank]))
    collective.peer = *peer;
  const bool receives_share = IsAnyOf(collective.kind, {"reduce-scatter", "scatter"});
  const int64_t elements =
      IntegerOf(event[receives_share ? Arg::kOutElements : Arg::kInElements]).value_or(-1);
  const std::optional<int> width = BytesPerElement(TextOf(event[Arg::kElementType]));
  if (width && elements >= 0) collective.message_bytes = static_cast<double>(elements) * *width;
  return collective;
}

// Early Kineto gave annotations the category of operators.
bool IsAnnotation(std::string_view name, const RawEvent& event) {
  return name.starts_with("Optimizer.") || IsLibraryLoader(name) ||
         (Unquoted(event.category) == "Operator" && !ContainsAny(name, {"::", "Backward"}));
}

LabelId AddOperator(std::string_view name, const RawEvent& event, TraceBuilder& builder) {
  const std::string shapes = Compact(event[Arg::kInputDims]);
  const std::string types = Compact(event[Arg::kInputTypes]);
  const std::string scope = ScopeOfHierarchy(TextOf(event[Arg::kModuleHierarchy]));
  const std::string source = SourceOfStack(TextOf(event[Arg::kCallStack]));
  const std::string_view category = OperatorCategory(name);
  Activity activity = category == "copy" ? Activity::kCopy : Activity::kCompute;
  if (category == "collective") activity = Activity::kCommunication;
  Label label{name, Role::kOperator, activity,
              builder.AddOp({.name = name,
                             .category = category,
                             .scope = scope,
                             .source = source,
                             .framework_op = name,
                             .input_shapes = shapes,
                             .input_types = types,
                             .cost = OperatorCost(name, event)})};
  const std::string group = GroupOf(event);
  if (activity == Activity::kCommunication)
    label.collective = RecordedCollective(event, CollectiveKind(name), group);
  return builder.AddLabel(label);
}

// Whether a range is torch.compile at work. Some versions log these as operators.
bool IsCompiler(std::string_view name) {
  return name.ends_with("(dynamo_timed)") ||
         IsAnyOf(name, {"dynamo", "entire_frame_compile", "entire_backward_compile"});
}

LabelId AddAnnotation(std::string_view name, TraceBuilder& builder) {
  Label label{.name = name,
              .role = IsOptimizerStep(name) ? Role::kOptimizerStep : Role::kScope,
              .op = builder.AddOp({.name = name, .category = "annotation"}),
              .subject = name};
  if (IsCompiler(name)) {
    label.role = Role::kCompile;
    label.activity = Activity::kCompile;
    label.subject = "torch.compile";
  } else if (NamesLoader(name)) {
    label.activity = Activity::kInput;
  } else if (name.starts_with("nccl:")) {
    label.collective.kind = CollectiveKind(name);
  }
  return builder.AddLabel(label);
}

LabelId AddPythonFrame(std::string_view name, TraceBuilder& builder) {
  const PythonFrame frame = ParsePythonFrame(name);
  const std::string source = frame.UserSource();
  return builder.AddLabel(
      {.name = name,
       .role = Role::kPythonFrame,
       .activity = IsLoaderFrame(frame.file, frame.function) ? Activity::kInput : Activity::kNone,
       .subject = source});
}

LabelId AddHostSlice(std::string_view name, const RawEvent& event, bool plain_slices_are_work,
                     TraceBuilder& builder, Meaning& meaning) {
  const Category category = meaning.category;
  if (std::string_view module = name; ConsumePrefix(module, "nn.Module: "))
    return builder.AddLabel({.name = name, .role = Role::kScope, .subject = module});
  if (category == Category::kPython) return AddPythonFrame(name, builder);
  if (category == Category::kRuntime) {
    meaning.launches_kernel = Contains(name, "Launch") && !Contains(name, "HostFunc");
    const bool launches =
        meaning.launches_kernel || ContainsAny(name, {"Memcpy", "Memset", "runFunction", "launch"});
    return builder.AddLabel(
        {.name = name,
         .role = launches ? Role::kLaunch : Role::kOther,
         .op = builder.AddOp({.name = name, .category = "runtime"}),
         .subject = meaning.launches_kernel ? TextOf(event[Arg::kKernel]) : ""});
  }
  const bool is_operator =
      name.starts_with("gloo:") ||
      (category == Category::kOperator && !IsAnnotation(name, event) && !IsCompiler(name)) ||
      (category == Category::kUnknown && plain_slices_are_work && !NamesLoader(name));
  return is_operator ? AddOperator(name, event, builder) : AddAnnotation(name, builder);
}

// Kineto records a collective's arguments on its kernels, which is better evidence than their
// names.
LabelId AddKernel(std::string_view name, const RawEvent& event, Category category,
                  TraceBuilder& builder) {
  const KernelClass by_name = ClassifyKernel(name);
  const bool recorded =
      category == Category::kCollective || !TextOf(event[Arg::kCollective]).empty();
  const std::string group = GroupOf(event);
  Label label{.name = name,
              .role = Role::kKernel,
              .activity = recorded ? Activity::kCommunication : by_name.activity,
              .shape = LaunchShapeOf(event),
              .element_bytes = ElementBytesOfKernel(name),
              // The upper half of the id is that of the graph.
              .graph_node = static_cast<uint32_t>(IntegerOf(event[Arg::kGraphNode]).value_or(0))};
  if (label.activity == Activity::kCommunication)
    label.collective = RecordedCollective(event, by_name.collective, group);
  return builder.AddLabel(label);
}

constexpr std::string_view kStepWithKind = "stepscope.step#";

// "ProfilerStep#3", or our SDK's "stepscope.step#train#3".
std::optional<std::string_view> StepKindOf(std::string_view name) {
  if (name.starts_with("ProfilerStep#")) return "ProfilerStep";
  if (!ConsumePrefix(name, kStepWithKind)) return std::nullopt;
  return name.substr(0, name.rfind('#'));
}

}  // namespace

bool MarksStepWithKind(const RawEvent& event) {
  return Unquoted(event.name).starts_with(kStepWithKind);
}

LabelId Interpret(const RawEvent& event, Dialect dialect, TraceBuilder& builder, Meaning& meaning) {
  const std::string name = TextOf(event.name);
  const std::optional<std::string_view> step_kind = StepKindOf(name);
  if (step_kind && IsDeviceWork(meaning.category)) meaning.category = Category::kOnDevice;
  const Category category = meaning.category;
  if (IsOnlyShown(category) ||
      (step_kind && dialect.steps_have_kinds && !MarksStepWithKind(event))) {
    return builder.AddLabel({.name = name});
  }
  if (step_kind) {
    meaning.step_number = ParseNumber<int64_t>(AfterLast(name, "#"));
    return builder.AddLabel({.name = name, .role = Role::kStep, .subject = *step_kind});
  }
  if (category == Category::kTransfer)
    return builder.AddLabel({name, Role::kTransfer, Activity::kCopy});
  if (category == Category::kUnknownWork)
    return builder.AddLabel({name, Role::kOp, Activity::kUnknown});
  if (IsDeviceWork(category)) return AddKernel(name, event, category, builder);
  return AddHostSlice(name, event, dialect.plain_slices_are_work, builder, meaning);
}

}  // namespace stepscope::chrome
