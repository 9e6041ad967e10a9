#include "hlo/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace stepscope::hlo {
namespace {

std::string Braced(const std::vector<int64_t>& list) {
  return fmt::format("{{{}}}", fmt::join(list, ","));
}

template <typename Number>
std::string Raw(std::string_view bytes) {
  Number number{};
  if (bytes.size() != sizeof number) return "{...}";
  std::memcpy(&number, bytes.data(), sizeof number);
  return fmt::format("{}", number);
}

std::string ScalarText(const Instruction& constant) {
  const Shape shape = constant.shape();
  const Message literal = constant.message.Child(InstructionProto::kLiteral);
  const std::string_view type = shape.TypeName();
  if (!shape.dimensions.empty()) return "{...}";
  if (type == "f32") return Raw<float>(literal.Text(LiteralProto::kF32s));
  if (type == "f64") return Raw<double>(literal.Text(LiteralProto::kF64s));
  if (type == "bf16") return Raw<float>(std::string(2, '\0') += literal.Text(LiteralProto::kBf16s));
  for (const uint32_t field : {LiteralProto::kPreds, LiteralProto::kS32s, LiteralProto::kS64s,
                               LiteralProto::kU32s, LiteralProto::kU64s}) {
    const std::vector<int64_t> values = literal.Integers(field);
    if (values.size() == 1)
      return field == LiteralProto::kPreds ? fmt::format("{}", values[0] != 0)
                                           : std::to_string(values[0]);
  }
  return "{...}";
}

template <typename Describe>
std::string Joined(const std::vector<Message>& parts, std::string_view separator,
                   Describe describe) {
  std::vector<std::string> texts(parts.size());
  std::transform(parts.begin(), parts.end(), texts.begin(), describe);
  return fmt::format("{}", fmt::join(texts, separator));
}

std::string WindowText(const std::vector<Message>& window) {
  std::string text;
  // A setting is left out if it has its default value on every axis.
  const auto add = [&](std::string_view key, std::string_view usual, auto describe) {
    if (std::ranges::all_of(window, [&](Message axis) { return describe(axis) == usual; })) return;
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, Joined(window, "x", describe));
  };
  const auto number = [](uint32_t field) {
    return [field](Message axis) { return std::to_string(axis.Integer(field)); };
  };
  add("size", "", number(WindowDimension::kSize));
  add("stride", "1", number(WindowDimension::kStride));
  add("pad", "0_0", [](Message axis) {
    return fmt::format("{}_{}", axis.Integer(WindowDimension::kPaddingLow),
                       axis.Integer(WindowDimension::kPaddingHigh));
  });
  add("lhs_dilate", "1", number(WindowDimension::kBaseDilation));
  add("rhs_dilate", "1", number(WindowDimension::kWindowDilation));
  add("rhs_reversal", "0", number(WindowDimension::kReversal));
  return '{' + text + '}';
}

// "b01f_01io->b01f"
std::string DimensionLabels(Message numbers) {
  const auto labels = [&](uint32_t spatial_field, uint32_t first, uint32_t second,
                          std::string_view letters) {
    const std::vector<int64_t> spatial = numbers.Integers(spatial_field);
    std::string text(spatial.size() + 2, '?');
    const auto put = [&](int64_t at, char letter) {
      if (at >= 0 && at < std::ssize(text)) text[at] = letter;
    };
    put(numbers.Integer(first), letters[0]);
    put(numbers.Integer(second), letters[1]);
    for (size_t i = 0; i < spatial.size(); ++i) put(spatial[i], static_cast<char>('0' + i % 10));
    return text;
  };
  using Field = ConvolutionDimensions;
  return labels(Field::kInputSpatial, Field::kInputBatch, Field::kInputFeature, "bf") + '_' +
         labels(Field::kKernelSpatial, Field::kKernelInputFeature, Field::kKernelOutputFeature,
                "io") +
         "->" + labels(Field::kOutputSpatial, Field::kOutputBatch, Field::kOutputFeature, "bf");
}

class Attributes {
 public:
  Attributes(const Module& module, const Instruction& instruction)
      : module_(module), instruction_(instruction), message_(instruction.message) {}

  std::string Text() && {
    const std::string_view opcode = instruction_.opcode;
    if (message_.Has(Field::kChannelId)) Number("channel_id", message_, Field::kChannelId);
    AddGroups();
    if (opcode == "iota") {
      Add("iota_dimension",
          fmt::format("{}", fmt::join(message_.Integers(Field::kDimensions), "")));
    } else {
      List("dimensions", message_, Field::kDimensions, opcode == "broadcast");
    }
    if (opcode == "get-tuple-element") Number("index", message_, Field::kTupleIndex);
    Add("direction", message_.Text(Field::kComparisonDirection));
    AddGeometry();
    if (opcode == "dot" || opcode == "scaled-dot") {
      const Message numbers = message_.Child(Field::kDotDimensions);
      List("lhs_batch_dims", numbers, DotDimensions::kLhsBatch);
      List("lhs_contracting_dims", numbers, DotDimensions::kLhsContracting, true);
      List("rhs_batch_dims", numbers, DotDimensions::kRhsBatch);
      List("rhs_contracting_dims", numbers, DotDimensions::kRhsContracting, true);
    }
    AddIndexing();
    if (message_.Has(Field::kCustomCallTarget))
      Add("custom_call_target", fmt::format("\"{}\"", instruction_.custom_call_target()));
    Add("kind", instruction_.fusion_kind());
    AddCalls();
    return std::move(text_);
  }

 private:
  using Field = InstructionProto;

  void Add(std::string_view key, std::string_view value) {
    if (!value.empty()) text_ += fmt::format(", {}={}", key, value);
  }
  void Number(std::string_view key, Message from, uint32_t field) {
    Add(key, std::to_string(from.Integer(field)));
  }
  void List(std::string_view key, Message from, uint32_t field, bool even_if_empty = false) {
    if (even_if_empty || from.Has(field)) Add(key, Braced(from.Integers(field)));
  }

  void AddGroups() {
    const std::vector<Message> groups = instruction_.listed_groups();
    const Message iota = instruction_.iota_groups();
    if (!groups.empty()) {
      const auto members = [](Message group) { return Braced(group.Integers(kOnlyField)); };
      Add("replica_groups", '{' + Joined(groups, ",", members) + '}');
    } else if (iota.Has(IotaGroups::kSize)) {
      const std::vector<int64_t> order = iota.Integers(IotaGroups::kTranspose);
      Add("replica_groups",
          fmt::format("[{},{}]<=[{}]{}", iota.Integer(IotaGroups::kCount),
                      iota.Integer(IotaGroups::kSize),
                      fmt::join(iota.Integers(IotaGroups::kReshape), ","),
                      order.size() > 1 ? fmt::format("T({})", fmt::join(order, ",")) : ""));
    }
    if (!message_.Has(Field::kSourceTargetPairs)) return;
    const std::string pairs = Joined(message_.All(Field::kSourceTargetPairs), ",", [](Message p) {
      return Braced({p.Integer(SourceTarget::kSource), p.Integer(SourceTarget::kTarget)});
    });
    Add("source_target_pairs", '{' + pairs + '}');
  }

  void AddGeometry() {
    const std::vector<Message> slice = message_.All(Field::kSliceDimensions);
    const bool strided = std::ranges::any_of(
        slice, [](Message d) { return d.Integer(SliceDimension::kStride) != 1; });
    const std::string ranges = Joined(slice, ", ", [&](Message d) {
      return fmt::format("[{}:{}{}]", d.Integer(SliceDimension::kStart),
                         d.Integer(SliceDimension::kLimit),
                         strided ? fmt::format(":{}", d.Integer(SliceDimension::kStride)) : "");
    });
    if (!slice.empty()) Add("slice", '{' + ranges + '}');
    List("dynamic_slice_sizes", message_, Field::kDynamicSliceSizes);
    const std::vector<Message> padding = message_.Child(Field::kPaddingConfig).All(kOnlyField);
    const bool interior = std::ranges::any_of(
        padding, [](Message d) { return d.Integer(PaddingDimension::kInterior) != 0; });
    Add("padding", Joined(padding, "x", [&](Message d) {
          return fmt::format(
              "{}_{}{}", d.Integer(PaddingDimension::kLow), d.Integer(PaddingDimension::kHigh),
              interior ? fmt::format("_{}", d.Integer(PaddingDimension::kInterior)) : "");
        }));
    if (message_.Child(Field::kWindow).Has(kOnlyField))
      Add("window", WindowText(message_.Child(Field::kWindow).All(kOnlyField)));
    if (message_.Has(Field::kConvolutionDimensions))
      Add("dim_labels", DimensionLabels(message_.Child(Field::kConvolutionDimensions)));
    if (message_.Integer(Field::kFeatureGroupCount) > 1)
      Number("feature_group_count", message_, Field::kFeatureGroupCount);
    if (message_.Integer(Field::kBatchGroupCount) > 1)
      Number("batch_group_count", message_, Field::kBatchGroupCount);
  }

  void AddIndexing() {
    const bool gathers = message_.Has(Field::kGatherDimensions);
    if (!gathers && !message_.Has(Field::kScatterDimensions)) return;
    const Message numbers =
        message_.Child(gathers ? Field::kGatherDimensions : Field::kScatterDimensions);
    List(gathers ? "offset_dims" : "update_window_dims", numbers, IndexingDimensions::kWindow,
         true);
    List(gathers ? "collapsed_slice_dims" : "inserted_window_dims", numbers,
         IndexingDimensions::kCollapsed, true);
    List(gathers ? "start_index_map" : "scatter_dims_to_operand_dims", numbers,
         IndexingDimensions::kIndexMap, true);
    List(gathers ? "operand_batching_dims" : "input_batching_dims", numbers,
         IndexingDimensions::kOperandBatching);
    List(gathers ? "start_indices_batching_dims" : "scatter_indices_batching_dims", numbers,
         IndexingDimensions::kIndicesBatching);
    Number("index_vector_dim", numbers, IndexingDimensions::kIndexVector);
    List("slice_sizes", message_, Field::kGatherSliceSizes);
  }

  void AddCalls() {
    std::vector<std::string> names;
    for (size_t i = 0; i < instruction_.called.size(); ++i) {
      const Computation* called = module_.Called(instruction_, i);
      names.push_back(fmt::format("%{}", called ? called->name : "?"));
    }
    const std::string_view opcode = instruction_.opcode;
    if (names.size() == 2 && opcode == "while") {
      Add("condition", names[1]);
      Add("body", names[0]);
    } else if (names.size() == 2 && opcode == "select-and-scatter") {
      Add("select", names[0]);
      Add("scatter", names[1]);
    } else if (names.size() == 1 && !IsAnyOf(opcode, {"conditional", "custom-call"})) {
      Add(opcode == "fusion" || opcode.starts_with("async") ? "calls" : "to_apply", names[0]);
    } else if (!names.empty()) {
      Add(opcode == "conditional" ? "branch_computations" : "called_computations",
          fmt::format("{{{}}}", fmt::join(names, ", ")));
    }
  }

  const Module& module_;
  const Instruction& instruction_;
  Message message_;
  std::string text_;
};

}  // namespace

std::string ToText(const Module& module, const Instruction& instruction) {
  std::string operands;
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const Instruction* operand = module.Operand(instruction, i);
    operands += fmt::format("{}%{}", i == 0 ? "" : ", ", operand ? operand->name : "?");
  }
  if (instruction.opcode == "parameter")
    operands = std::to_string(instruction.message.Integer(InstructionProto::kParameterNumber));
  if (instruction.opcode == "constant") operands = ScalarText(instruction);
  return fmt::format("%{} = {} {}({}){}", instruction.name,
                     instruction.shape().Text(/*with_layout=*/true), instruction.opcode, operands,
                     Attributes(module, instruction).Text());
}

std::string DetailsText(const Module& module, const Instruction& instruction) {
  constexpr size_t kLongestConfig = 2000;
  std::vector<std::string> metadata;
  if (!instruction.op_name().empty())
    metadata.push_back(fmt::format("op_name=\"{}\"", instruction.op_name()));
  if (const std::string source = module.Source(instruction); !source.empty())
    metadata.push_back(fmt::format("source=\"{}\"", source));
  std::string text =
      metadata.empty() ? "" : fmt::format(", metadata={{{}}}", fmt::join(metadata, " "));
  const std::string_view config = module.BackendConfig(instruction);
  // The configuration can hold a kernel's whole code, so a long one is left out.
  if (config.starts_with('{'))
    text += fmt::format(", backend_config={}", config.size() > kLongestConfig ? "{...}" : config);
  return text;
}

}  // namespace stepscope::hlo
