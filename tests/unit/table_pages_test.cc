// Our reader of SQLite's pages, against SQLite.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "base/error.h"
#include "import/nsight/database.h"

namespace stepscope::nsight {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string FileFrom(const std::vector<std::string>& statements) {
  std::string path = testing::TempDir() + "pages-XXXXXX";
  close(mkstemp(path.data()));
  const Database database = Database::OpenToWrite(path);
  database.Query("PRAGMA synchronous = OFF");
  for (const std::string& sql : statements) database.Query(sql);
  std::string bytes(Input::Open(path)->bytes());
  unlink(path.c_str());
  return bytes;
}

// Integers of every width and sign, and text from empty to several pages long.
std::vector<std::string> Filled(int page_size, int rows, int longest_text) {
  return {
      fmt::format("PRAGMA page_size = {}", page_size),
      "CREATE TABLE t (id INTEGER PRIMARY KEY, Twice AS (id * 2), text TEXT, number INTEGER)",
      fmt::format("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {}) "
                  "INSERT INTO t (id, text, number) SELECT (i - 50) * i * i * 977, "
                  "iif(i % 11, substr(printf('%.*c', i * 37 % {}, 'x') || i, 2), NULL), "
                  "iif(i % 13, ((1 << i % 64) - (i % 64 < 63) * (i % 3 = 0)) * iif(i % 5 OR i % 64 "
                  "= 63, 1, -1), NULL) "
                  "FROM n WHERE i > 40",
                  rows, longest_text),
      "DELETE FROM t WHERE id % 7 = 0",
      "ALTER TABLE t ADD COLUMN later INTEGER",
      "UPDATE t SET later = 1.5 - id % 5 WHERE id % 3 = 0"};
}

Rows ReadByPages(const std::string& file) {
  const auto input = Input::Borrow(file);
  Rows rows;
  Database(*input).ForEach(
      "t", {"later", "TEXT", "absent", "id", "number"}, [&](const DatabaseRow& row) {
        const auto number = [&](int column) {
          return row.Integer(column) ? std::to_string(*row.Integer(column)) : "";
        };
        rows.push_back({number(0), std::string(row.Text(1)), number(2), number(3), number(4)});
      });
  return rows;
}

TEST(TablePages, GiveTheRowsThatSqliteGives) {
  for (const auto& [page_size, rows, longest_text] : {std::tuple(512, 0, 1),
                                                      {512, 9000, 90},
                                                      {512, 900, 2000},
                                                      {4096, 900, 13'000},
                                                      {65'536, 300, 200'000}}) {
    const std::string file = FileFrom(Filled(page_size, rows, longest_text));
    const auto input = Input::Borrow(file);
    const Rows expected = Database(*input).Query(
        "SELECT CAST(later AS INTEGER), text, NULL, id, number FROM t ORDER BY id");
    EXPECT_GE(std::ssize(expected), rows / 2);
    EXPECT_TRUE(ReadByPages(file) == expected) << page_size << " " << rows;
  }
}

TEST(TablePages, RefuseATableThatIsStoredAnotherWay) {
  EXPECT_THROW(ReadByPages(FileFrom({"CREATE TABLE t (id PRIMARY KEY) WITHOUT ROWID"})), Error);
}

TEST(TablePages, ReadOrRefuseAnyDamage) {
  constexpr int kPage = 512;
  const std::string whole = FileFrom(Filled(kPage, 200, 900));
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string file = whole;
    // Half of the damage is in pages' headers.
    for (int edits = 0; edits < 4; ++edits)
      file[random() % (file.size() / kPage) * kPage + random() % (edits % 2 == 0 ? kPage : 20)] =
          static_cast<char>(random());
    try {
      ASSERT_LT(ReadByPages(file).size(), file.size());
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace stepscope::nsight
