#include "import/dumps/stacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stepscope::dumps {
namespace {

constexpr size_t kMostFrames = 512;
constexpr size_t kLongestFrameText = 512;
constexpr size_t kMostStackText = size_t{1} << 30;

struct Frame {
  std::string file;
  std::string_view function;
  int64_t line;

  std::string Source() const { return fmt::format("{}:{}", file, line); }
};

bool IsPython(std::string_view file) {
  return file.ends_with(".py") || file.starts_with('<') || Contains(file, "ipykernel");
}

bool IsFramework(std::string_view file) {
  return ContainsAny(file, {"/torch/", "/jax/", "/jaxlib/", "/stepscope/sdk/", "torchinductor_"}) ||
         StartsWithAny(file, {"torch/", "<frozen ", "<eval_with_key>"});
}

bool IsLibrary(std::string_view file) {
  return IsFramework(file) ||
         ContainsAny(file, {"site-packages", "dist-packages", "/lib/python3", "/Lib/"});
}

Pass PassOf(const Frame& frame) {
  const auto& [file, function, line] = frame;
  if (Contains(file, "torch/optim/") || function == "_init_group" ||
      (function == "step" && Contains(AfterLast(file, "/"), "optim")))
    return Pass::kOptimizer;
  if (function.ends_with("backward") || ContainsAny(function, {"backward_hook", "recompute_fn"}))
    return Pass::kBackward;
  const bool builds =
      IsAnyOf(function, {"__init__", "_apply", "load_state_dict"}) && Contains(file, "torch/nn/");
  return builds || function == "from_pretrained" ? Pass::kSetUp : Pass::kForward;
}

}  // namespace

uint32_t Stacks::Intern(CallStack stack, StackTraits of_stack) {
  const auto [entry, added] = by_text_.try_emplace(stack.frames, list.size());
  if (!added) return entry->second;
  text_bytes_ += stack.frames.size();
  if (text_bytes_ > kMostStackText)
    throw Error("has over 1 GiB of distinct stacks; record fewer entries");
  list.push_back(std::move(stack));
  traits.push_back(of_stack);
  return entry->second;
}

uint32_t Stacks::AddNamed(std::string_view source) {
  source = source.substr(0, kLongestFrameText);
  return Intern({std::string(source), std::string(source)}, {});
}

uint32_t Stacks::Add(Ref frames) {
  if (const uint32_t* known = Find(by_identity_, document_.IdentityOf(frames))) return *known;
  const Ref file_key = document_.Key("filename");
  const Ref name_key = document_.Key("name");
  const Ref line_key = document_.Key("line");
  std::vector<Frame> python;
  StackTraits found;
  std::string_view gradient;  // The autograd node that runs, such as BmmBackward0.
  const std::span<const Ref> items = document_.Items(frames);
  for (const Ref item : items.first(std::min(items.size(), kMostFrames))) {
    Frame frame{
        std::string(document_.Text(document_.At(item, file_key)).substr(0, kLongestFrameText)),
        document_.Text(document_.At(item, name_key)).substr(0, kLongestFrameText),
        document_.Integer(document_.At(item, line_key)).value_or(0)};
    std::string_view native = frame.function;
    if (IsPython(frame.file)) {
      std::ranges::replace(frame.file, '\\', '/');  // As on Windows.
      python.push_back(frame);
      const Pass pass = PassOf(frame);
      if (found.pass == Pass::kUnknown || pass != Pass::kForward) found.pass = pass;
      found.in_module |= IsAnyOf(frame.function, {"forward", "_call_impl"});
    } else if (ConsumePrefix(native, "torch::autograd::")) {
      if (native.starts_with("Engine::")) found.pass = Pass::kBackward;
      if (ConsumePrefix(native, "generated::") && Contains(native, "::apply"))
        gradient = Before(native, "::");
    }
  }
  CallStack stack;
  for (auto frame = python.rbegin(); frame != python.rend(); ++frame) {
    // These wrap every module's call, and say nothing.
    if (IsAnyOf(frame->function, {"_call_impl", "_wrapped_call_impl"})) continue;
    std::string text = fmt::format("{} ({})", frame->function, frame->Source());
    std::ranges::replace(text, ';', ',');
    stack.frames += (stack.frames.empty() ? "" : ";") + text;
  }
  auto own = std::ranges::find_if_not(python, IsLibrary, &Frame::file);
  if (own == python.end()) own = std::ranges::find_if_not(python, IsFramework, &Frame::file);
  if (own == python.end()) own = python.begin();
  if (own != python.end()) {
    std::tie(stack.source, stack.function) = std::pair(own->Source(), own->function);
  } else {
    stack.frames = stack.source = found.pass == Pass::kBackward ? "(backward pass)" : kNoStack;
  }
  if (!gradient.empty()) (stack.frames += ';') += gradient;
  return by_identity_[document_.IdentityOf(frames)] = Intern(std::move(stack), found);
}

}  // namespace stepscope::dumps
