// The events, straight from the traces' columns. Conditions on id, host, device, track, name and
// time choose slices of a track, or of the list of events with a name.

#include <algorithm>

#include "analysis/common/selection.h"
#include "analysis/events/event_table.h"
#include "sql/tables.h"
#include "timeline/shared_clock.h"

namespace stepscope::sql {
namespace {

using Cells = EventCells;

// These follow the events' own columns. They need all hosts at once, which only SQL has.
enum SharedColumn : uint8_t {
  kSharedStartPs = Cells::kArguments + 1,
  kSharedEndPs,
  kSharedStartMs
};

const TableSpec& EventsSpec() {
  static const TableSpec kSpec = [] {
    TableSpec spec = Cells::Spec();
    spec.columns.insert(spec.columns.end(),
                        {{"shared_start_ps", Unit::kInteger,
                          "Its start on the clock that all hosts share, as the timeline shows it."},
                         {"shared_end_ps", Unit::kInteger, "Its end on that clock."},
                         {"shared_start_ms", Unit::kMs, "shared_start_ps, in milliseconds."}});
    return spec;
  }();
  return kSpec;
}

bool Matches(const Condition& condition, std::string_view text) {
  const std::string_view wanted = TextOf(condition.value);
  if (condition.op == SQLITE_INDEX_CONSTRAINT_EQ) return text == wanted;
  const std::string own(text);
  return (condition.op == SQLITE_INDEX_CONSTRAINT_LIKE
              ? sqlite3_strlike(wanted.data(), own.c_str(), 0)
              : sqlite3_strglob(wanted.data(), own.c_str())) == 0;
}

// What is built for one host when a query first needs it.
class HostIndex {
 public:
  explicit HostIndex(const Trace& trace) : trace_(trace), longest_(trace.tracks.size(), -1) {}

  // The events whose name meets the condition, in order of id.
  const std::vector<EventId>& Named(const Condition& condition) {
    if (by_name_.empty()) ListByName();
    const std::string pattern(TextOf(condition.value));
    const std::vector<EventId>* exact = Find(by_name_, std::string_view(pattern));
    if (exact != nullptr && condition.op == SQLITE_INDEX_CONSTRAINT_EQ) return *exact;
    const auto [entry, added] = by_pattern_.try_emplace({condition.op, pattern});
    std::vector<EventId>& events = entry->second;
    if (!added || condition.op == SQLITE_INDEX_CONSTRAINT_EQ) return events;
    for (const auto& [name, named] : by_name_) {
      if (Matches(condition, name)) events.insert(events.end(), named.begin(), named.end());
    }
    std::sort(events.begin(), events.end());
    return events;
  }

  Picos Longest(TrackId id) {
    const Track& track = trace_.tracks[id];
    for (EventId event = longest_[id] < 0 ? track.first : track.end; event < track.end; ++event)
      longest_[id] = std::max(longest_[id], trace_.events.duration[event]);
    return longest_[id] = std::max<Picos>(longest_[id], 0);
  }

 private:
  void ListByName() {
    // Inserting moves the lists, so all names go in before any list's address is taken.
    for (const Label& label : trace_.labels) by_name_[label.name];
    std::vector<std::vector<EventId>*> lists;
    lists.reserve(trace_.labels.size());
    for (const Label& label : trace_.labels) lists.push_back(&by_name_[label.name]);
    for (const Track& track : trace_.tracks) {
      for (EventId event = track.first; event < track.end; ++event)
        lists[trace_.events.label[event]]->push_back(event);
    }
  }

  const Trace& trace_;
  HashMap<std::string_view, std::vector<EventId>> by_name_;
  std::map<std::pair<int, std::string>, std::vector<EventId>> by_pattern_;
  std::vector<Picos> longest_;
};

// Bounds that are a little wide, since a condition's value may be a rounded number.
struct Bounds {
  double first_start = -INFINITY;
  double last_start = INFINITY;
  double first_end = -INFINITY;

  void Narrow(const Condition& condition) {
    const double value = sqlite3_value_double(condition.value) *
                         (condition.column == Cells::kStartMs ? kMillisecond : 1);
    if (!std::isfinite(value)) return;
    const double slack = 1 + std::abs(value) * 1e-15;
    double& first = condition.column == Cells::kEndPs ? first_end : first_start;
    if (condition.op != SQLITE_INDEX_CONSTRAINT_LT && condition.op != SQLITE_INDEX_CONSTRAINT_LE)
      first = std::max(first, value - slack);
    if (condition.op != SQLITE_INDEX_CONSTRAINT_GT && condition.op != SQLITE_INDEX_CONSTRAINT_GE)
      last_start = std::min(last_start, value + slack);
  }
};

class EventsTable final : public VirtualTable {
 public:
  EventsTable(const Request& request, Context& context, Caveats& caveats)
      : filter_(request), context_(context), caveats_(caveats) {}

  const TableSpec& spec() const override { return EventsSpec(); }
  double rows() const override { return 1e7; }
  double Narrows(int column, int op) const override {
    const bool equals = op == SQLITE_INDEX_CONSTRAINT_EQ;
    const bool matches = op == SQLITE_INDEX_CONSTRAINT_LIKE || op == SQLITE_INDEX_CONSTRAINT_GLOB;
    const bool compares = op == SQLITE_INDEX_CONSTRAINT_LT || op == SQLITE_INDEX_CONSTRAINT_LE ||
                          op == SQLITE_INDEX_CONSTRAINT_GT || op == SQLITE_INDEX_CONSTRAINT_GE;
    switch (column) {
      case Cells::kId:
        return equals ? 1e-7 : 1;
      case Cells::kName:
        return equals ? 1e-3 : (matches ? 0.05 : 1);
      case Cells::kHost:
      case Cells::kDevice:
      case Cells::kTrack:
        return equals || matches ? 0.3 : 1;
      case Cells::kStartPs:
      case Cells::kStartMs:
      case Cells::kEndPs:
        return equals ? 1e-5 : (compares ? 0.1 : 1);
      default:
        return 1;
    }
  }
  std::unique_ptr<Cursor> Open() override { return std::make_unique<Events>(*this); }

 private:
  // A range of positions in `list` or, if that is null, a range of event ids.
  struct Slice {
    size_t host;
    const Track* track;
    const EventId* list;
    size_t first;
    size_t end;
  };

  void Load() {
    if (!hosts_.empty()) return;
    hosts_ = context_.LoadHosts(caveats_);
    for (const auto& host : hosts_) {
      indexes_.emplace_back(*host);
      selected_.emplace_back(*host, filter_);
    }
    Caveats no_match;
    if (std::ranges::none_of(hosts_, [&](const auto& host) { return filter_.KeepsAnyStep(*host); }))
      filter_.WarnOfNoMatch(no_match);
    caveats_.AddNew(no_match);
  }

  Value SharedTime(size_t host, EventId event, int column) {
    if (clocks_.empty()) clocks_ = timeline::ShareClock(hosts_, caveats_);
    const TimeRange time = hosts_[host]->events.time(event);
    const Picos shared = (column == kSharedEndPs ? time.end : time.start) + clocks_[host].shift;
    return column == kSharedStartMs ? Value(ToMs(shared)) : Value(shared);
  }

  std::vector<Slice> WithId(int64_t id) const {
    const auto host = static_cast<size_t>(id >> Cells::kEventBits);
    const auto event = static_cast<EventId>(id);
    for (size_t i = 0; host < hosts_.size() && i < hosts_[host]->tracks.size(); ++i) {
      const Track& track = hosts_[host]->tracks[i];
      if (track.first <= event && event < track.end)
        return {{host, &track, nullptr, event, size_t{event} + 1}};
    }
    return {};
  }

  void AddHost(size_t host, const std::vector<Condition>& texts, const Bounds& bounds,
               std::vector<Slice>& out) {
    const Trace& trace = *hosts_[host];
    const auto passes = [&](int column, std::string_view text) {
      return std::ranges::all_of(
          texts, [&](const Condition& c) { return c.column != column || Matches(c, text); });
    };
    if (!passes(Cells::kHost, trace.host)) return;
    const auto name = std::ranges::find(texts, int{Cells::kName}, &Condition::column);
    const std::vector<EventId>* named =
        name == texts.end() ? nullptr : &indexes_[host].Named(*name);
    const Picos* starts = trace.events.start.begin();
    for (TrackId id = 0; id < trace.tracks.size(); ++id) {
      const Track& track = trace.tracks[id];
      if (!passes(Cells::kTrack, track.name) ||
          !passes(Cells::kDevice, track.device == kNone ? "" : trace.devices[track.device].name))
        continue;
      const auto from = [&](double time) -> size_t {
        const auto position = static_cast<size_t>(
            std::partition_point(starts + track.first, starts + track.end,
                                 [&](Picos start) {
                                   return static_cast<double>(start - trace.extent.start) < time;
                                 }) -
            starts);
        return named == nullptr
                   ? position
                   : std::lower_bound(named->begin(), named->end(), position) - named->begin();
      };
      const double reach = std::isfinite(bounds.first_end)
                               ? static_cast<double>(indexes_[host].Longest(id)) * (1 + 1e-15)
                               : 0;
      const Slice slice{host, &track, named == nullptr ? nullptr : named->data(),
                        from(std::max(bounds.first_start, bounds.first_end - reach)),
                        from(bounds.last_start)};
      if (slice.first < slice.end) out.push_back(slice);
    }
  }

  std::vector<Slice> Choose(std::span<const Condition> conditions) {
    Load();
    std::vector<Condition> texts;
    Bounds bounds;
    for (const Condition& condition : conditions) {
      const int type = sqlite3_value_type(condition.value);
      const bool of_text = spec().columns[condition.column].unit == Unit::kText;
      if (type == SQLITE_NULL) return {};
      if (condition.column == Cells::kId && type == SQLITE_INTEGER)
        return WithId(sqlite3_value_int64(condition.value));
      if (of_text && type == SQLITE_TEXT) texts.push_back(condition);
      if (!of_text && condition.column != Cells::kId &&
          (type == SQLITE_INTEGER || type == SQLITE_FLOAT))
        bounds.Narrow(condition);
    }
    std::vector<Slice> slices;
    for (size_t host = 0; host < hosts_.size(); ++host) AddHost(host, texts, bounds, slices);
    return slices;
  }

  class Events final : public Cursor {
   public:
    explicit Events(EventsTable& table) : table_(table) {}

    void Start(std::span<const Condition> conditions) override {
      rest_ = table_.Choose(conditions);
      std::reverse(rest_.begin(), rest_.end());
    }
    bool Next() override {
      while (true) {
        if (!rest_.empty() && rest_.back().first == rest_.back().end) rest_.pop_back();
        if (rest_.empty()) return false;
        Slice& now = rest_.back();
        event_ = now.list == nullptr ? static_cast<EventId>(now.first) : now.list[now.first];
        ++now.first;
        if (table_.selected_[now.host].HasEvent(*now.track, event_)) return true;
      }
    }
    Value Get(int column) override {
      const Slice& now = rest_.back();
      if (column >= kSharedStartPs) return table_.SharedTime(now.host, event_, column);
      return cells_.Get(*table_.hosts_[now.host], now.host, *now.track, event_,
                        static_cast<Cells::Column>(column));
    }
    int64_t RowId() const override { return Cells::IdOf(rest_.back().host, event_); }

   private:
    EventsTable& table_;
    std::vector<Slice> rest_;
    EventId event_ = kNone;
    Cells cells_;
  };

  const StepFilter filter_;
  Context& context_;
  Caveats& caveats_;
  Hosts hosts_;
  std::vector<HostIndex> indexes_;
  std::vector<timeline::HostClock> clocks_;
  std::vector<SelectedSteps> selected_;
};

}  // namespace

std::unique_ptr<VirtualTable> MakeEventsTable(const Request& request, Context& context,
                                              Caveats& caveats) {
  return std::make_unique<EventsTable>(request, context, caveats);
}

}  // namespace stepscope::sql
