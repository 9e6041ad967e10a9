// The pieces to draw for some lanes in a window. ui/src/timeline/tile.ts reads this layout:
// the length of a JSON header in 4 bytes, the header, and then a record for each piece.

#include <bit>
#include <cstring>

#include "base/text.h"
#include "server/routes.h"
#include "server/timeline_parameters.h"
#include "table/json.h"

namespace stepscope::server {
namespace {

using timeline::Row;

constexpr int64_t kMostPixels = 8192;
constexpr size_t kMostLanes = 400;

// Positions are in pixels from the window's start.
struct PieceRecord {
  float left;
  float right;
  float busy_ps;
  uint32_t count;
  EventId longest;
  uint32_t label;  // An index into the header's list of labels.
};

struct SwingRecord {
  float left;
  float least;
  float most;
  float unused;
  double last;
};
static_assert(sizeof(PieceRecord) == 24 && sizeof(SwingRecord) == 24);
static_assert(std::endian::native == std::endian::little);

class Tile {
 public:
  Tile(TimeRange window, int64_t pixels, timeline::Pattern pattern)
      : window_(window),
        pixels_(static_cast<double>(pixels)),
        scale_(pixels_ / static_cast<double>(window.duration())),
        level_(std::min<int>(60, std::bit_width<uint64_t>((window.duration() - 1) / pixels))),
        pattern_(std::move(pattern)) {}

  void AddLane(size_t id, const Row& row, size_t lane) {
    pieces_.clear();
    row.lanes[lane].Summarize(window_, level_, pieces_);
    size_t at = records_.size();
    records_.resize(at + pieces_.size() * sizeof(PieceRecord));
    for (const timeline::Piece& piece : pieces_) {
      const PieceRecord record{
          X(piece.time.start), X(piece.time.end), static_cast<float>(piece.busy),
          piece.count,         piece.longest,     Number(row, row.labels[piece.label])};
      std::memcpy(&records_[at], &record, sizeof(record));
      at += sizeof(record);
    }
    lanes_.push_back(Json{{"row", id}, {"lane", lane}, {"records", pieces_.size()}});
  }

  void AddCounter(size_t id, const timeline::Series& series) {
    const std::vector<timeline::Swing> swings = series.Summarize(window_, level_);
    for (const timeline::Swing& swing : swings) {
      const SwingRecord record{X(swing.time), static_cast<float>(swing.least),
                               static_cast<float>(swing.most), 0, swing.last};
      records_.append(reinterpret_cast<const char*>(&record), sizeof(record));
    }
    const timeline::Swing whole = series.Whole();
    lanes_.push_back(Json{{"row", id},
                          {"lane", 0},
                          {"records", swings.size()},
                          {"least", whole.least},
                          {"most", whole.most}});
  }

  size_t lanes() const { return lanes_.size(); }

  std::string Bytes() const {
    const std::string header =
        Dump({{"bucket_ps", Picos{1} << level_}, {"lanes", lanes_}, {"labels", labels_}});
    const auto length = static_cast<uint32_t>(header.size());
    return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header + records_;
  }

 private:
  // Far beyond the window, a float would lose the part that is inside.
  float X(Picos time) const {
    const double x = static_cast<double>(time - window_.start) * scale_;
    return static_cast<float>(std::clamp(x, -pixels_, 2 * pixels_));
  }

  uint32_t Number(const Row& row, const Label& label) {
    constexpr size_t kLongestName = 160;
    const auto [entry, added] =
        numbers_.try_emplace(reinterpret_cast<uintptr_t>(&label), labels_.size());
    if (added) {
      const std::string_view name = row.Title(label);
      std::string shown(name.substr(0, kLongestName));
      if (name.size() > kLongestName) shown += "…";
      labels_.push_back(Json::array({OrNull(shown), OrNull(NameOf(label.activity)),
                                     pattern_.empty() || pattern_.Matches(row, label)}));
    }
    return entry->second;
  }

  const TimeRange window_;
  const double pixels_;
  const double scale_;
  const int level_;  // A bucket lasts 2^level picoseconds, and is one to two pixels wide.
  const timeline::Pattern pattern_;
  std::vector<timeline::Piece> pieces_;
  HashMap<uint64_t, uint32_t> numbers_;
  std::vector<Json> labels_;
  std::vector<Json> lanes_;
  std::string records_;
};

}  // namespace

std::string TileBytes(const timeline::Timeline& timeline, const HttpRequest& request) {
  if (request.Integer("version", 0, UINT32_MAX, timeline.version()) != timeline.version())
    throw Refusal(kOutOfDate, "the capture's files have changed since this timeline was opened");
  Tile tile(WindowOf(request, timeline), request.Integer("pixels", 1, kMostPixels),
            PatternOf(request));
  // "ROW:FIRST-LAST,..."
  const std::string wanted = request.Text("lanes");
  for (const std::string_view part : Split(wanted, ',')) {
    const size_t id = ParseIndexes(Before(part, ":"), timeline.rows().size()).first;
    const Row& row = timeline.rows()[id];
    const auto [first, last] =
        ParseIndexes(AfterLast(part, ":"), row.counter ? 1 : row.lanes.size());
    if (tile.lanes() + last - first >= kMostLanes)
      throw UsageError("a tile holds at most " + std::to_string(kMostLanes) + " lanes");
    if (row.counter) tile.AddCounter(id, row.counter->series());
    for (size_t lane = first; !row.counter && lane <= last; ++lane) tile.AddLane(id, row, lane);
  }
  return tile.Bytes();
}

}  // namespace stepscope::server
