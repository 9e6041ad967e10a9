#include "import/nsight/ranges.h"

#include "base/text.h"
#include "hlo/describe.h"
#include "hlo/framework_name.h"
#include "import/common/cuda_graph_ops.h"
#include "import/names/communication.h"
#include "import/names/loaders.h"
#include "import/names/pytorch.h"

namespace stepscope::nsight {
namespace {

struct StepName {
  std::string_view kind;
  std::optional<int64_t> number;
};

// "Step_12", "train step", "ProfilerStep#3", "iteration 7", "batch 2", or any name with step_num.
std::optional<StepName> AsStep(std::string_view text, const RangeName& name) {
  if (const auto number = ParseNumber<int64_t>(name.Last("step_num")))
    return StepName{name.head, number};
  const std::string_view stem = text.substr(0, text.find_last_not_of("0123456789") + 1);
  const std::optional<int64_t> number = ParseNumber<int64_t>(text.substr(stem.size()));
  const std::string_view kind = stem.substr(0, stem.find_last_not_of(" _-#:=") + 1);
  const std::string lower = Lowercase(kind);
  if (ContainsAny(lower, {"optim", "sched", "::", ".", "load"})) return std::nullopt;
  const bool is_step =
      lower.ends_with("step") || lower.ends_with("iteration") ||
      (number && IsAnyOf(AfterLast(AfterLast(lower, "_"), " "), {"iter", "batch"}));
  return is_step ? std::optional(StepName{kind, number}) : std::nullopt;
}

}  // namespace

std::string_view WithoutCallNumbers(std::string_view text) {
  for (size_t at = 0; (at = text.find(',', at)) != std::string_view::npos; ++at) {
    if (text.substr(at).starts_with(", seq = ") || text.substr(at).starts_with(", op_id = "))
      return text.substr(0, at);
  }
  return text;
}

RangeName::RangeName(std::string_view text) : head(Before(text, "#")) {
  if (head.size() == text.size() || !text.ends_with('#')) {
    head = text;
    return;
  }
  arguments = text.substr(head.size() + 1);
  ConsumeSuffix(arguments, "#");
  ConsumeSuffix(head, ":");
}

std::string_view RangeName::Last(std::string_view key) const {
  const std::string start = std::string(key) + '=';
  const size_t at = arguments.rfind(',' + start);
  if (at != std::string_view::npos) return Before(arguments.substr(at + 1 + start.size()), ",");
  return arguments.starts_with(start) ? Before(arguments.substr(start.size()), ",") : "";
}

const hlo::Module* RangeLabels::ModuleOf(ProgramId program) {
  if (program == kNone) return nullptr;
  const auto [entry, added] = modules_.try_emplace(program);
  Program& known = builder_.trace().programs[program];
  const auto proto = added && known.id && find_hlo_ ? find_hlo_(*known.id, known.name) : nullptr;
  if (proto) {
    entry->second = hlo::Module::Parse(proto->bytes());
    builder_.trace().buffers.push_back(proto);
    if (entry->second) known.hlo = proto->bytes();
    builder_.AddCaveat("hlo-unreadable",
                       "A program's HLO dump is damaged, so its ops lack their details.",
                       entry->second ? 0 : 1);
  }
  return entry->second ? &*entry->second : nullptr;
}

TextId RangeLabels::Intern(std::string_view text) {
  text = WithoutCallNumbers(text);
  if (const TextId* known = Find(interned_, text)) return *known;
  modules_have_ids_ =
      modules_have_ids_ || (text.starts_with("XlaModule") && Contains(text, "program_id="));
  const auto id = static_cast<TextId>(texts_.size());
  last_meaning_.emplace_back(kNone, kNone);
  return interned_[texts_.emplace_back(text)] = id;
}

Meaning RangeLabels::Interpret(std::string_view text, ProgramId program) {
  text = WithoutCallNumbers(text);
  if (!text.starts_with("Thunk")) program = kNone;
  const std::string key = std::to_string(program) + ' ' + std::string(text);
  if (const Meaning* known = Find(known_, key)) return *known;
  const Meaning meaning = Make(text, program);
  return known_[key] = meaning;
}

void RangeLabels::InterpretThread(std::span<Range> ranges) {
  HashMap<uint64_t, uint32_t> by_text_and_program;
  std::vector<const Range*> modules;
  for (Range& range : ranges) {
    while (!modules.empty() && modules.back()->time.end < range.time.end) modules.pop_back();
    const ProgramId program = modules.empty() ? kNone : MeaningOf(*modules.back()).program;
    auto& [meaning, meant_in] = last_meaning_[range.text];
    if (meaning == kNone || meant_in != program) {
      const auto [known, added] =
          by_text_and_program.try_emplace(uint64_t{range.text} << 32 | program, meanings_.size());
      if (added) meanings_.push_back(Interpret(Text(range.text), program));
      std::tie(meaning, meant_in) = std::pair(known->second, program);
    }
    range.meaning = meaning;
    if (MeaningOf(range).role == Role::kEnqueue) modules.push_back(&range);
  }
}

Meaning RangeLabels::AsModule(std::string_view text, const RangeName& name) {
  const std::string_view module = name.Last("hlo_module");
  const std::optional<uint64_t> id = ParseNumber<uint64_t>(name.Last("program_id"));
  const ProgramId program = builder_.AddProgram(module, id);
  builder_.trace().programs[program].autotuning = !id && modules_have_ids_;
  const OpId op =
      builder_.AddOp({.program = program, .name = "(outside thunks)", .category = "runtime"});
  return {
      builder_.AddLabel(
          {.name = text, .role = Role::kEnqueue, .op = op, .program = program, .subject = module}),
      Role::kEnqueue, program};
}

Label RangeLabels::AsThunk(std::string_view text, const RangeName& name, ProgramId program) {
  const std::string_view op = name.Last("hlo_op");
  const std::optional<uint64_t> id =
      program == kNone ? std::nullopt : builder_.trace().programs[program].id;
  const hlo::Module* module = ModuleOf(program);
  const hlo::Instruction* instruction = module ? module->Find(op) : nullptr;
  hlo::Description hlo;
  if (instruction != nullptr) {
    hlo = Describe(*module, *instruction);
    builder_.AddCaveat("collectives-fused", hlo::kFusedCollectiveMessage,
                       hlo.fuses_collective ? 1 : 0);
  } else if (module != nullptr && IsCommandBuffer(op)) {
    hlo.category = kCommandBufferCategory;
  } else {
    hlo.activity = hlo::ActivityOf(op);
    if (id) {
      builder_.AddCaveat("hlo-missing",
                         "Some ops have no HLO beside the capture, so they lack a category, a "
                         "source line and a message size. `stepscope record` keeps it.");
    }
  }
  // Without HLO, the range's "name=" argument is used. It is the common prefix of the names of the
  // op's instructions, so it may be only a scope.
  std::string_view recorded = name.arguments.substr(0, name.arguments.rfind("hlo_op="));
  if (!ConsumePrefix(recorded, "name=") || !ConsumeSuffix(recorded, ",")) recorded = {};
  const hlo::FrameworkName framework =
      hlo::ParseFrameworkName(hlo.op_name.empty() ? recorded : hlo.op_name);
  return {.name = text,
          .role = Role::kOperator,
          .activity = hlo.activity,
          .op = builder_.AddOp({.program = program,
                                .name = op,
                                .category = hlo.category,
                                .scope = framework.scope,
                                .source = hlo.source,
                                .framework_op = framework.name,
                                .framework_type = framework.type,
                                .operands = hlo.operands,
                                .cost = hlo.cost,
                                .reformat = hlo.reformat}),
          .collective = CollectiveOf(hlo)};
}

Meaning RangeLabels::Make(std::string_view text, ProgramId program) {
  const RangeName name(text);
  if (name.head == "XlaModule") return AsModule(text, name);
  Meaning meaning;
  Label label{.name = text};
  std::string pass;
  if (name.head == "Thunk") {
    label = AsThunk(text, name, program);
    meaning.program = program;
  } else if (name.head == "XlaCompile") {
    label = {.name = name.head,
             .role = Role::kCompile,
             .activity = Activity::kCompile,
             .subject = name.Last("module")};
  } else if (name.head.starts_with("Xla")) {
    // The label leaves out the module, so that a compiler pass is totalled over all programs.
    pass = name.head;
    if (name.head.starts_with("XlaPass")) (pass += ' ') += name.Last("name");
    label = {.name = pass,
             .role = name.head.starts_with("XlaAutotuner") ? Role::kAutotuning : Role::kOther,
             .activity = Activity::kCompile};
  } else if (const std::optional<StepName> step = AsStep(text, name)) {
    label = {.name = text, .role = Role::kStep, .subject = step->kind};
    meaning.step_number = step->number;
  } else if (Contains(text, "::") && !Contains(Before(text, "::"), " ") && !IsLibraryLoader(text)) {
    const std::string_view category = OperatorCategory(text);
    label = {text, Role::kOperator,
             category == "collective" ? Activity::kCommunication : Activity::kCompute,
             builder_.AddOp({.name = text, .category = category, .framework_op = text})};
  } else {
    const bool from_library = StartsWithAny(text, {"nccl", "cublas", "cudnn"});
    label.role = IsOptimizerStep(text) ? Role::kOptimizerStep : Role::kScope;
    if (from_library) label.role = Role::kOther;
    label.activity = NamesLoader(text) ? Activity::kInput : Activity::kNone;
    label.op = builder_.AddOp({.name = text, .category = "annotation"});
    label.subject = text;
  }
  meaning.label = builder_.AddLabel(label);
  meaning.role = label.role;
  return meaning;
}

}  // namespace stepscope::nsight
