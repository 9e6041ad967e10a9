#include "analysis/analysis.h"

namespace stepscope {

// Each is defined beside its analysis.
using Declaration = Command();
Declaration DeclareReport, DeclareDiagnose, DeclareWhatIf, DeclareDiff, DeclareCriticalPath,
    DeclareSteps, DeclareDevices, DeclarePrograms, DeclareOps, DeclareKernels, DeclareCollectives,
    DeclareCompile, DeclareRoofline, DeclareTree, DeclareLayers, DeclareMemory, DeclareHang,
    DeclareHlo, DeclareInput, DeclareMegascale, DeclareInference, DeclareCounters, DeclareRanges,
    DeclareStacks, DeclareLatencies, DeclareEvents;

std::vector<Command> Analyses() {
  std::vector<Command> all{
      DeclareReport(),       DeclareDiagnose(), DeclareWhatIf(),      DeclareDiff(),
      DeclareCriticalPath(), DeclareSteps(),    DeclareDevices(),     DeclarePrograms(),
      DeclareOps(),          DeclareKernels(),  DeclareCollectives(), DeclareCompile(),
      DeclareRoofline(),     DeclareTree(),     DeclareLayers(),      DeclareMemory(),
      DeclareHang(),         DeclareHlo(),      DeclareInput(),       DeclareMegascale(),
      DeclareInference(),    DeclareCounters(), DeclareRanges(),      DeclareStacks(),
      DeclareLatencies(),    DeclareEvents()};
  for (Command& analysis : all) {
    analysis.options.insert(analysis.options.end(),
                            {kStepsOption, kKindOption, kPhaseOption, kTopOption});
  }
  return all;
}

}  // namespace stepscope
