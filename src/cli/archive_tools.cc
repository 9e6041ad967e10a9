#include <cstdio>

#include "base/error.h"
#include "cli/console.h"
#include "cli/tools.h"
#include "record/combine.h"
#include "record/record.h"

namespace stepscope {
namespace {

const auto kOutput = TextOption("output", "NAME", "The archive, with .zip added.").Short('o');
const auto kOverwrite =
    FlagOption("force-overwrite", "Replace the archive if it exists.").Short('f');
const auto kKeepReports =
    TextOption("keep-nsys-rep", "WHICH",
               "Raw reports to keep. They hold the job's environment, so the default is none.",
               {"none", "first", "all"});
const auto kKeepEnvironment =
    FlagOption("keep-environment", "Keep nsys-jax's table of the job's environment.");

int RunCombine(const Request& request) {
  using Reports = CombineOptions::Reports;
  CombineOptions options{.inputs = request.paths,
                         .output = request.options.Text(kOutput),
                         .overwrite = request.options.Get(kOverwrite),
                         .keep_environment = request.options.Get(kKeepEnvironment)};
  if (options.inputs.empty() || options.output.empty())
    throw UsageError("combine needs archives and -o NAME");
  if (!options.output.ends_with(".zip")) options.output += ".zip";
  const std::string reports = request.options.Text(kKeepReports, "none");
  if (reports != "none") options.reports = reports == "all" ? Reports::kAll : Reports::kFirst;
  std::fputs(CaveatsText(Combine(options)).c_str(), stderr);
  Tell("wrote " + options.output);
  return 0;
}

int RunRecord(const Request& request) { return Record(ParseRecordOptions(request.paths), Tell); }

}  // namespace

// `record` parses its own options, because they are mixed with those of nsys.
Command DeclareRecord() {
  return {
      .name = "record",
      .summary =
          "Run a command under Nsight Systems, and write one archive with its events, HLO and "
          "sources.",
      .options =
          {TextOption(
               "output", "NAME",
               "The archive, with .zip added. %q{VAR} is that variable's value, and %% is %.")
               .Short('o'),
           kOverwrite,
           ListOption("ranks",
                      "Profile only these ranks, such as 0,4-7. The others just run the command."),
           TextOption("condition", "TEST",
                      "Profile only where this bash test holds. Also --nsys-jax-condition."),
           FlagOption("keep-report",
                      "Add the raw .nsys-rep file, which holds the job's environment.")},
      .work = RunRecord,
      .input = InputKind::kUnparsed,
      .usage = "[options] [nsys options] -- COMMAND...",
      .writes = true};
}

Command DeclareCombine() {
  return {.name = "combine",
          .summary = "Merge the archives of a job's processes into one.",
          .options = {kOutput, kOverwrite, kKeepReports, kKeepEnvironment},
          .work = RunCombine,
          .input = InputKind::kOther,
          .usage = "ARCHIVE... -o NAME [options]",
          .writes = true};
}

}  // namespace stepscope
