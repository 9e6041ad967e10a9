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
  const Message literal = constant.message.Child(8);
  const std::string_view type = shape.TypeName();
  if (!shape.dimensions.empty()) return "{...}";
  if (type == "f32") return Raw<float>(literal.Text(8));
  if (type == "f64") return Raw<double>(literal.Text(9));
  if (type == "bf16") return Raw<float>(std::string(2, '\0') += literal.Text(13));
  for (const uint32_t field : {2, 4, 5, 6, 7}) {
    const std::vector<int64_t> values = literal.Integers(field);
    if (values.size() == 1)
      return field == 2 ? fmt::format("{}", values[0] != 0) : std::to_string(values[0]);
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
  for (const auto& [key, number] :
       std::initializer_list<std::pair<std::string_view, uint32_t>>{{"size", 1},
                                                                    {"stride", 2},
                                                                    {"pad", 3},
                                                                    {"lhs_dilate", 6},
                                                                    {"rhs_dilate", 5},
                                                                    {"rhs_reversal", 7}}) {
    const uint32_t field = number;
    const auto usual = [&](Message d) {
      return field == 3 ? d.Integer(3) == 0 && d.Integer(4) == 0
                        : d.Integer(field) == (field == 7 ? 0 : 1);
    };
    if (field != 1 && std::all_of(window.begin(), window.end(), usual)) continue;
    text +=
        fmt::format("{}{}={}", text.empty() ? "" : " ", key, Joined(window, "x", [&](Message d) {
                      return field == 3 ? fmt::format("{}_{}", d.Integer(3), d.Integer(4))
                                        : std::to_string(d.Integer(field));
                    }));
  }
  return '{' + text + '}';
}

// "b01f_01io->b01f"
std::string DimensionLabels(Message numbers) {
  const auto labels = [&](uint32_t spatial_field, uint32_t first, std::string_view letters) {
    const std::vector<int64_t> spatial = numbers.Integers(spatial_field);
    std::string text(spatial.size() + 2, '?');
    const auto put = [&](int64_t at, char letter) {
      if (at >= 0 && at < std::ssize(text)) text[at] = letter;
    };
    put(numbers.Integer(first), letters[0]);
    put(numbers.Integer(first + 1), letters[1]);
    for (size_t i = 0; i < spatial.size(); ++i) put(spatial[i], static_cast<char>('0' + i % 10));
    return text;
  };
  return labels(11, 7, "bf") + '_' + labels(6, 3, "io") + "->" + labels(12, 9, "bf");
}

class Attributes {
 public:
  Attributes(const Module& module, const Instruction& instruction)
      : module_(module), instruction_(instruction), message_(instruction.message) {}

  std::string Text() && {
    const std::string_view opcode = instruction_.opcode;
    if (message_.Has(26)) Add("channel_id", std::to_string(message_.Integer(26)));
    AddGroups();
    if (opcode == "iota") {
      Add("iota_dimension", fmt::format("{}", fmt::join(message_.Integers(14), "")));
    } else if (opcode == "broadcast" || message_.Has(14)) {
      Add("dimensions", Braced(message_.Integers(14)));
    }
    if (opcode == "get-tuple-element") Add("index", std::to_string(message_.Integer(13)));
    Add("direction", message_.Text(63));
    AddGeometry();
    if (opcode == "dot" || opcode == "scaled-dot") {
      const Message numbers = message_.Child(30);
      List("lhs_batch_dims", numbers, 3);
      List("lhs_contracting_dims", numbers, 1, true);
      List("rhs_batch_dims", numbers, 4);
      List("rhs_contracting_dims", numbers, 2, true);
    }
    AddIndexing();
    if (message_.Has(28))
      Add("custom_call_target", fmt::format("\"{}\"", instruction_.custom_call_target()));
    Add("kind", instruction_.fusion_kind());
    AddCalls();
    return std::move(text_);
  }

 private:
  void Add(std::string_view key, std::string_view value) {
    if (!value.empty()) text_ += fmt::format(", {}={}", key, value);
  }
  void List(std::string_view key, Message from, uint32_t field, bool even_if_empty = false) {
    if (even_if_empty || from.Has(field)) Add(key, Braced(from.Integers(field)));
  }

  void AddGroups() {
    const std::vector<Message> groups =
        message_.Has(87) ? message_.Child(87).All(1) : message_.All(49);
    const Message iota = message_.Has(92) ? message_.Child(92) : message_.Child(87).Child(2);
    if (!groups.empty()) {
      Add("replica_groups",
          '{' + Joined(groups, ",", [](Message group) { return Braced(group.Integers(1)); }) + '}');
    } else if (iota.Has(2)) {
      const std::string order =
          iota.Integers(4).size() > 1 ? fmt::format("T({})", fmt::join(iota.Integers(4), ",")) : "";
      Add("replica_groups", fmt::format("[{},{}]<=[{}]{}", iota.Integer(1), iota.Integer(2),
                                        fmt::join(iota.Integers(3), ","), order));
    }
    if (message_.Has(52))
      Add("source_target_pairs", '{' + Joined(message_.All(52), ",", [](Message pair) {
                                   return Braced({pair.Integer(1), pair.Integer(2)});
                                 }) + '}');
  }

  void AddGeometry() {
    const std::vector<Message> slice = message_.All(17);
    const bool strided =
        std::any_of(slice.begin(), slice.end(), [](Message d) { return d.Integer(3) != 1; });
    if (!slice.empty()) {
      Add("slice", '{' + Joined(slice, ", ", [&](Message d) {
                     return fmt::format("[{}:{}{}]", d.Integer(1), d.Integer(2),
                                        strided ? fmt::format(":{}", d.Integer(3)) : "");
                   }) + '}');
    }
    List("dynamic_slice_sizes", message_, 20);
    const std::vector<Message> padding = message_.Child(21).All(1);
    const bool interior =
        std::any_of(padding.begin(), padding.end(), [](Message d) { return d.Integer(3) != 0; });
    Add("padding", Joined(padding, "x", [&](Message d) {
          return fmt::format("{}_{}{}", d.Integer(1), d.Integer(2),
                             interior ? fmt::format("_{}", d.Integer(3)) : "");
        }));
    if (message_.Child(15).Has(1)) Add("window", WindowText(message_.Child(15).All(1)));
    if (message_.Has(16)) Add("dim_labels", DimensionLabels(message_.Child(16)));
    if (message_.Integer(50) > 1) Add("feature_group_count", std::to_string(message_.Integer(50)));
    if (message_.Integer(58) > 1) Add("batch_group_count", std::to_string(message_.Integer(58)));
  }

  void AddIndexing() {
    const bool gathers = message_.Has(33);
    if (!gathers && !message_.Has(48)) return;
    const Message numbers = message_.Child(gathers ? 33 : 48);
    List(gathers ? "offset_dims" : "update_window_dims", numbers, 1, true);
    List(gathers ? "collapsed_slice_dims" : "inserted_window_dims", numbers, 2, true);
    List(gathers ? "start_index_map" : "scatter_dims_to_operand_dims", numbers, 3, true);
    List(gathers ? "operand_batching_dims" : "input_batching_dims", numbers, 5);
    List(gathers ? "start_indices_batching_dims" : "scatter_indices_batching_dims", numbers, 6);
    Add("index_vector_dim", std::to_string(numbers.Integer(4)));
    List("slice_sizes", message_, 34);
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
  if (instruction.opcode == "parameter") operands = std::to_string(instruction.message.Integer(9));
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
  // A kernel's whole code can be in it.
  if (config.starts_with('{'))
    text += fmt::format(", backend_config={}", config.size() > kLongestConfig ? "{...}" : config);
  return text;
}

}  // namespace stepscope::hlo
