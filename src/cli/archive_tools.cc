#include <cstdio>

#include "base/error.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/tools.h"
#include "record/combine.h"
#include "record/record.h"

namespace stepscope {
namespace {

int RunCombine(const Tool& tool, const std::vector<std::string>& words) {
  using Reports = CombineOptions::Reports;
  Arguments arguments = ParseArguments(words, tool.options);
  CombineOptions options{.inputs = arguments.positional,
                         .output = arguments.Take("output").value_or(""),
                         .overwrite = arguments.Take("force-overwrite").has_value(),
                         .keep_environment = arguments.Take("keep-environment").has_value()};
  if (options.inputs.empty() || options.output.empty())
    throw UsageError("combine needs archives and -o NAME");
  if (!options.output.ends_with(".zip")) options.output += ".zip";
  const std::string reports = arguments.Take("keep-nsys-rep").value_or("none");
  if (reports != "none") options.reports = reports == "all" ? Reports::kAll : Reports::kFirst;
  std::fputs(CaveatsText(Combine(options)).c_str(), stderr);
  Tell("wrote " + options.output);
  return 0;
}

}  // namespace

// Its options are parsed apart, because those of nsys stand among them.
Tool DeclareRecord() {
  return {
      "record",
      "[options] [nsys options] -- COMMAND...",
      "Run a command under Nsight Systems, and write one archive with its events, HLO and sources.",
      {{"output",
        "NAME",
        "The archive, with .zip added. %q{VAR} is that variable's value, and %% is %.",
        {},
        'o'},
       {"force-overwrite", "", "Replace the archive if it exists.", {}, 'f'},
       {"ranks", "LIST",
        "Profile only these ranks, such as 0,4-7. The others just run the command."},
       {"condition", "TEST", "Profile only where this bash test holds. Also --nsys-jax-condition."},
       {"keep-report", "", "Add the raw .nsys-rep file, which holds the job's environment."}},
      [](const Tool&, const std::vector<std::string>& words) {
        return Record(ParseRecordOptions(words), Tell);
      }};
}

Tool DeclareCombine() {
  return {"combine",
          "ARCHIVE... -o NAME [options]",
          "Merge the archives of a job's processes into one.",
          {{"output", "NAME", "The archive, with .zip added.", {}, 'o'},
           {"force-overwrite", "", "Replace it if it exists.", {}, 'f'},
           {"keep-nsys-rep",
            "WHICH",
            "Raw reports to keep. They hold the job's environment, so the default is none.",
            {"none", "first", "all"}},
           {"keep-environment", "", "Keep nsys-jax's table of the job's environment."}},
          RunCombine};
}

}  // namespace stepscope
