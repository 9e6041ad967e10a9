#pragma once

#include <list>
#include <utility>

#include "analysis/common/selection.h"
#include "base/codec.h"
#include "command/command.h"
#include "trace/trace.h"

namespace stepscope {

// Every analysis. Each takes --steps, --kind, --phase and --top besides its own options.
std::vector<Command> Analyses();

// Makes a command's work from a class with a constructor that takes the Request, and with
//   Summary Summarize(const Trace&) const;  void Merge(Summary);  void Finish(Result&);
template <typename Reducer>
std::unique_ptr<Reduction> Start(const Request& request) {
  class Adapter final : public Reduction {
   public:
    explicit Adapter(const Request& request) : filter_(request), reducer_(request) {}
    std::function<void()> Summarize(const Trace& host) override {
      return [this, any_step = filter_.KeepsAnyStep(host),
              summary = std::as_const(reducer_).Summarize(host)]() mutable {
        any_step_ = any_step_ || any_step;
        reducer_.Merge(std::move(summary));
      };
    }
    std::string Pack(const Trace& host) override {
      return Encode(filter_.KeepsAnyStep(host), std::as_const(reducer_).Summarize(host));
    }
    void MergePacked(std::string packed) override {
      Decoder in(borrowed_.emplace_back(std::move(packed)));
      bool any_step = false;
      decltype(reducer_.Summarize(std::declval<const Trace&>())) summary{};
      in(any_step, summary);
      if (!in.borrowed()) borrowed_.pop_back();
      any_step_ = any_step_ || any_step;
      reducer_.Merge(std::move(summary));
    }
    void NextCapture() override {
      if constexpr (requires { reducer_.NextCapture(); }) reducer_.NextCapture();
    }
    void Finish(Result& result) override {
      if (!any_step_) filter_.WarnOfNoMatch(result.caveats);
      reducer_.Finish(result);
    }

   private:
    std::list<std::string> borrowed_;  // Packed summaries that the reducer still points into.
    StepFilter filter_;
    bool any_step_ = false;
    Reducer reducer_;
  };
  return std::make_unique<Adapter>(request);
}

}  // namespace stepscope
