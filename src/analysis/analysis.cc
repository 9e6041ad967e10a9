#include "analysis/analysis.h"

namespace stepscope {

// Each is defined beside its analysis.
Command DeclareReport();
Command DeclareDiagnose();
Command DeclareDiff();
Command DeclareCriticalPath();
Command DeclareSteps();
Command DeclareDevices();
Command DeclarePrograms();
Command DeclareOps();
Command DeclareKernels();
Command DeclareCollectives();
Command DeclareCompile();
Command DeclareRoofline();
Command DeclareTree();
Command DeclareMemory();
Command DeclareHlo();
Command DeclareInput();
Command DeclareMegascale();
Command DeclareInference();
Command DeclareCounters();
Command DeclareRanges();
Command DeclareStacks();
Command DeclareLatencies();
Command DeclareEvents();

std::vector<Command> Analyses() {
  std::vector<Command> all{
      DeclareReport(),    DeclareDiagnose(),    DeclareDiff(),     DeclareCriticalPath(),
      DeclareSteps(),     DeclareDevices(),     DeclarePrograms(), DeclareOps(),
      DeclareKernels(),   DeclareCollectives(), DeclareCompile(),  DeclareRoofline(),
      DeclareTree(),      DeclareMemory(),      DeclareHlo(),      DeclareInput(),
      DeclareMegascale(), DeclareInference(),   DeclareCounters(), DeclareRanges(),
      DeclareStacks(),    DeclareLatencies(),   DeclareEvents()};
  for (Command& analysis : all) {
    analysis.options.insert(analysis.options.end(),
                            {kStepsOption, kKindOption, kPhaseOption, kTopOption});
  }
  return all;
}

}  // namespace stepscope
