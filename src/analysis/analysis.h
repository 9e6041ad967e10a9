#pragma once

#include <list>
#include <utility>

#include "analysis/common/add_up.h"
#include "analysis/common/selection.h"
#include "base/codec.h"
#include "command/command.h"
#include "trace/trace.h"

namespace stepscope {

// Every analysis. Each takes --steps, --kind, --phase and --top besides its own options.
std::vector<Command> Analyses();

// An analysis derives from this and has three methods:
//   Summary Summarize(const Trace&) const;  reduces one host, on any thread or machine
//   void Merge(Summary);                    takes the hosts' summaries, in order
//   void Finish(Result&);                   makes the tables
// A member that holds one of its own options can take its initial value from request_.
class Analysis {
 public:
  explicit Analysis(const Request& request) : request_(request), steps_(request), text_(request) {}

 protected:
  const Request request_;
  const StepFilter steps_;
  const TextFilter text_;  // It keeps everything unless the command declares a FilterOption.
};

// Most analyses need no Merge of their own, because their summaries add up as AddUp describes.
template <typename HostSummary>
class SummingAnalysis : public Analysis {
 public:
  using Summary = HostSummary;
  using Analysis::Analysis;

  void Merge(Summary host) { AddUp(merged_, std::move(host)); }

 protected:
  Summary merged_;
};

// Makes a command's work from an analysis.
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
