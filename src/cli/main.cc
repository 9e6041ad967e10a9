#include <cerrno>
#include <cstdio>
#include <system_error>

#include "api/run.h"
#include "base/error.h"
#include "cli/command_line.h"
#include "cli/demo.h"
#include "cli/progress_line.h"
#include "cli/render.h"
#include "table/text_writer.h"

namespace stepscope {
namespace {

constexpr int kCouldNotAnswer = 1;
constexpr int kWrongUsage = 2;
constexpr std::string_view kRowsOfAScreen = "30";

void Print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write the result: " + std::generic_category().message(errno));
  }
}

Result Analyze(const Command& command) {
  Progress progress;
  const ProgressLine line(progress);
  return RunAnalysis(
      *command.analysis, command.request,
      [&] { return command.demo ? DemoCapture() : FindCapture(command.paths); }, progress);
}

void Execute(Command command) {
  if (command.analysis == nullptr) {
    Print(command.message);
    return;
  }
  if (command.output == Output::kText && command.analysis->name != "report") {
    command.request.options.try_emplace("top", kRowsOfAScreen);
  }
  const Rendered rendered = Render(Analyze(command), command);
  Print(rendered.out);
  std::fputs(rendered.err.c_str(), stderr);
}

int Fail(int status, std::string_view message, const char* hint = "") {
  std::fprintf(stderr, "stepscope: %s%s\n", Printable(message).c_str(), hint);
  return status;
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  try {
    stepscope::Execute(stepscope::ParseCommandLine({argv + 1, argv + argc}));
    return 0;
  } catch (const stepscope::UsageError& error) {
    return stepscope::Fail(stepscope::kWrongUsage, error.what(), "; see `stepscope --help`");
  } catch (const std::exception& error) {
    return stepscope::Fail(stepscope::kCouldNotAnswer, error.what());
  }
}
