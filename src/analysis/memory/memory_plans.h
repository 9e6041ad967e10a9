#pragma once

#include <set>

#include "analysis/common/program_names.h"
#include "table/table.h"

namespace stepscope {

// The tables of `memory` that come from the compiler's plans.
class MemoryPlans {
 public:
  struct Curve {
    int64_t position;
    double bytes;
    std::string instruction;
  };
  struct Buffer {
    std::string_view kind;
    std::string instruction;
    std::string shape;
    std::string scope;
    std::string source;
    double bytes;
    double padding;
  };
  struct Plan {
    ProgramKey program;
    int64_t space = 0;
    bool ran = false;
    double peak = 0;
    double allocated = 0;
    std::vector<Buffer> buffers;
    std::vector<Curve> curve;
  };

  // The tables programs, spaces, buffers and curve, in that order.
  static std::vector<const TableSpec*> Specs();
  static std::vector<Plan> Of(const Trace& trace);
  // Hosts run the same programs, so only the first plan of each is kept.
  void Merge(std::vector<Plan> plans);
  std::vector<Table> Tables();

 private:
  std::vector<Plan> plans_;
  std::set<std::tuple<std::string, int64_t, double>> seen_;
};

// Splits the values into at most 500 equal groups, and returns the index of each group's largest.
std::vector<size_t> DownsampleByMax(size_t count, const std::function<double(size_t)>& value_of);

}  // namespace stepscope
