#pragma once

#include <string>
#include <vector>

#include "graph/dependencies.h"
#include "graph/part.h"

// The graph of what one host did in some steps. It does not point into the trace, so the graphs of
// all hosts can be joined and replayed after the traces are gone.
namespace stepscope::graph {

using NodeId = uint32_t;
using TaskId = uint32_t;
using TextId = uint32_t;  // Text 0 is empty.

// What a node does: one label, inside the labels that enclose it.
struct Task {
  TaskId parent = kNone;  // It comes earlier in the list.
  TextId name = 0;        // Of its event.
  TextId title = 0;       // What a list of nodes calls it.
  // These three are set only for a device's work, which on a CPU includes the operators.
  TextId op = 0;
  TextId scope = 0;
  uint64_t op_key = 0;  // See OpKeyOf.
  Activity activity = Activity::kNone;
  bool on_host = false;
  bool is_kernel = false;
  bool is_annotation = false;
};

inline uint64_t OpKeyOf(std::string_view name, std::string_view scope) {
  return HashOf(name, scope);
}

// A stream or a thread. Its nodes run one after another.
struct Lane {
  std::string name;
  uint32_t device = 0;  // Which of the graph's devices it is on or, for a thread, sends work to.
  bool on_host = false;
};

// A stretch of work. It starts its latency after the last thing that it waits for has ended. The
// end of a thread's wait is a node that takes no time.
struct Node {
  Picos start = 0;
  Picos duration = 0;
  Picos latency = 0;
  TaskId task = 0;
  uint32_t lane = 0;
  NodeId previous = kNone;  // On its lane.
  uint32_t first_edge = 0;
  uint32_t edge_count = 0;
  uint32_t cycle = kNone;
  uint32_t pause_cycle = kNone;  // The one in which its latency lies.
  uint32_t arrival = kNone;      // For a collective, its place in HostArrivals::arrivals.
  // For a device's work, the kind of work. For a host's, the idle time that it causes.
  Part part = kHidden;
  Part pause = kHidden;       // The part of the device's time in which its latency lies.
  bool follows_lane = false;  // The previous node is the last thing that it waited for.
  // No dependency accounts for its latency or, on a thread, its duration. A replay leaves that time
  // out, so that its error shows how much the graph has missed.
  bool unexplained = false;

  // It lies before the first cycle or after the last, and changes with that one.
  bool in_margin = false;

  Picos end() const { return start + duration; }
  bool in_cycle() const { return cycle != kNone && !in_margin; }
};

struct Edge {
  NodeId from = kNone;
  EdgeType type = EdgeType::kLaunch;
  bool inferred = false;  // The profile does not record it.
};

// The start or the end of a node.
struct Mark {
  NodeId node = kNone;
  bool at_end = false;
};

// When a step starts and ends, and when the next one starts, by one thread or kind of device work.
struct StepMarks {
  Mark start;
  Mark end;
  Mark next;  // Its node is kNone if the graph lacks the next step.
};

// A step with the gap that follows it.
struct GraphCycle {
  int64_t number = 0;
  TimeRange time;
  Picos step = 0;
  bool has_gap = false;
};

struct HostGraph {
  std::string host;
  Picos first_event = 0;
  uint32_t devices = 0;
  std::vector<std::string> texts;  // Only the empty one, unless names were asked for.
  std::vector<Task> tasks;
  std::vector<Lane> lanes;
  std::vector<Node> nodes;  // In order of start. Every edge leads to a later one.
  std::vector<Edge> edges;
  std::vector<GraphCycle> cycles;  // Empty if the graph could not be made.
  // Each series has the marks of every cycle. The first is the one that times the steps.
  std::vector<std::vector<StepMarks>> series;
  // The host's waits before a lone step's first work, which stand in for its gap.
  PartTimes lead_in{};
  uint32_t source = 0;  // Its host's place among the job's arrivals.
  bool ops_joined = false;

  bool has_names() const { return texts.size() > 1; }
  // Drops all but this many of the first cycles.
  void Shorten(size_t count);
  // Between two dependencies, joins all of a device's work of one part into one node. Replays give
  // the same times as before, except for a change to the tasks of devices, which are gone.
  void JoinOps();
};

}  // namespace stepscope::graph
