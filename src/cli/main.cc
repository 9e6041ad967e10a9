#include "cli/command_line.h"
#include "cli/console.h"
#include "cli/demo.h"
#include "cli/progress_line.h"
#include "cli/render.h"
#include "io/signals.h"
#include "store/capture_store.h"

namespace stepscope {
namespace {

Result Answer(const CommandLine& line) {
  StoreSettings settings;
  if (!line.request.ray_address.empty()) settings.find = FindCaptureInPlace;
  if (line.demo)
    settings.find = [](const CaptureStore::Paths& paths) {
      return DemoCaptures()[paths[0] == "demo" ? 0 : 1];
    };
  Progress progress;
  const std::jthread shown =
      line.command->reads_capture() ? ShowProgress(progress) : std::jthread();
  return CaptureStore(settings).Run(*line.command, line.request, progress);
}

int Execute(const CommandLine& line) {
  if (line.command == nullptr) {
    Print(line.message);
    return 0;
  }
  if (const auto* program = std::get_if<Command::Main>(&line.command->work)) {
    CheckRequest(*line.command, line.request);
    return (*program)(line.request);
  }
  Result result = Answer(line);
  const int status = result.gate_failed ? kGateFailed : 0;
  Render(std::move(result), line);
  return status;
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  stepscope::EndCleanlyOnSignals();
  try {
    return stepscope::Execute(stepscope::ParseCommandLine({argv + 1, argv + argc}));
  } catch (...) {
    const auto [status, message] = stepscope::CaughtFailure();
    stepscope::Tell(status == stepscope::kWrongUsage ? message + "; see `stepscope --help`"
                                                     : message);
    return status;
  }
}
