#include <cstdio>

#include "base/error.h"
#include "cli/command_line.h"
#include "cli/console.h"
#include "cli/demo.h"
#include "cli/progress_line.h"
#include "cli/render.h"
#include "io/signals.h"
#include "store/run.h"

namespace stepscope {
namespace {

constexpr int kCouldNotAnswer = 1;
constexpr int kWrongUsage = 2;
constexpr int kGateFailed = 3;

Result Analyze(const Command& command) {
  Progress progress;
  const ProgressLine line(progress);
  return RunAnalysis(
      *command.analysis, command.request,
      [&] {
        return command.demo ? std::vector(command.analysis->compares ? 2 : 1, DemoCapture())
                            : FindCaptures(*command.analysis, command.paths);
      },
      progress);
}

void CompleteRequest(Command& command) {
  Request& request = command.request;
  request.unlimited = true;
  if (const auto ray = request.options.extract("ray")) request.ray_address = ray.mapped();
  if (command.analysis->name == "sql" && !request.options.contains("query") &&
      command.paths.size() > 1) {
    request.options["query"] = command.paths.back();
    command.paths.pop_back();
  }
  const Analysis& analysis = *command.analysis;
  const bool shows_main_table = command.output == Output::kCsv ||
                                (command.output == Output::kText && analysis.screen_tables == 1);
  request.only_table = command.table;
  if (command.table.empty() && shows_main_table && !analysis.tables.empty())
    request.only_table = analysis.tables[0]->name;
  if (command.output == Output::kText)
    request.options.insert(analysis.screen_options.begin(), analysis.screen_options.end());
}

int Execute(Command command) {
  if (command.tool != nullptr) return command.tool->run(*command.tool, command.tool_arguments);
  if (command.analysis == nullptr) {
    Print(command.message);
    return 0;
  }
  CompleteRequest(command);
  Result result = Analyze(command);
  const int status = result.gate_failed ? kGateFailed : 0;
  const Rendered rendered = Render(std::move(result), command);
  Print(rendered.out);
  std::fputs(rendered.err.c_str(), stderr);
  return status;
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  stepscope::EndCleanlyOnSignals();
  try {
    return stepscope::Execute(stepscope::ParseCommandLine({argv + 1, argv + argc}));
  } catch (const stepscope::UsageError& error) {
    stepscope::Tell(std::string(error.what()) + "; see `stepscope --help`");
    return stepscope::kWrongUsage;
  } catch (const std::bad_alloc&) {
    stepscope::Tell("this needs more memory than there is; ask for less, or use a larger machine");
    return stepscope::kCouldNotAnswer;
  } catch (const std::exception& error) {
    stepscope::Tell(error.what());
    return stepscope::kCouldNotAnswer;
  }
}
