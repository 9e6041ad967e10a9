#include "store/commands.h"

#include "analysis/analysis.h"
#include "base/error.h"
#include "record/capture_command.h"
#include "runs/commands.h"
#include "runs/tables.h"
#include "sql/query.h"
#include "store/discovery/capture.h"
#include "store/source_lines.h"

namespace stepscope {
namespace {

// It stands apart from the other run commands because it judges captures as FindCapture does.
Result LatestCapture(const Request& request, Context& context) {
  Result result;
  const std::string newest = NewestCompleteCapture(request.paths[0], result.caveats);
  if (!context.MayRead(newest))
    throw Error(request.paths[0] + ": its newest capture links out of the served paths");
  result.tables.push_back(CapturesTable(runs::InspectCaptures({newest})));
  return result;
}

std::string_view CaptureFolder(const Table& captures) {
  return captures.Get<std::string_view>(0, "path");
}

}  // namespace

const std::vector<Command>& Commands() {
  static const std::vector<Command> kCommands = [] {
    std::vector<Command> all = Analyses();
    all.insert(all.end(), {DeclareSource(), sql::DeclareSql()});
    for (Command& command : runs::RunCommands()) all.push_back(std::move(command));
    all.push_back(
        {.name = "runs latest",
         .summary = "The folder of the newest complete capture of a run, or of any folder.",
         .tables = {CapturesSpec()},
         .work = LatestCapture,
         .input = InputKind::kRun,
         .screen = {.layout = Screen::Layout::kPath, .folder_of = CaptureFolder}});
    all.insert(all.end(), {DeclareCapture(), DeclareUpload()});
    return all;
  }();
  return kCommands;
}

}  // namespace stepscope
