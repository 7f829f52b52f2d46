// A piece of a description, before it is given a type.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fringe/error.h"

namespace fringe {

struct Finding;

/// Text, a list or a map, with the place where it was written. An accessor that meets another
/// kind throws a ConfigError that names that place.
class Value {
 public:
  enum class Kind : std::uint8_t { none, text, list, map };

  Value() = default;
  explicit Value(Kind kind, Location where = {});
  Value(std::string text, Location where = {});
  Value(const char* text) : Value(std::string(text)) {}
  /// What a `steer` sends. `text` stands for it in the outputs' record of the change.
  Value(std::string text, Location where, std::shared_ptr<const Finding> finding);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_none() const { return kind_ == Kind::none; }
  [[nodiscard]] bool is_text() const { return kind_ == Kind::text; }
  [[nodiscard]] bool is_list() const { return kind_ == Kind::list; }
  [[nodiscard]] bool is_map() const { return kind_ == Kind::map; }
  [[nodiscard]] const Location& where() const { return where_; }
  /// Null unless the value comes from a `steer`; see fringe/finding.h.
  [[nodiscard]] const std::shared_ptr<const Finding>& finding() const { return finding_; }

  [[nodiscard]] const std::string& text() const;
  /// A list's items, or a map's values in the order of keys().
  [[nodiscard]] const std::vector<Value>& items() const;
  [[nodiscard]] const std::vector<std::string>& keys() const;
  /// A map's value for `key`, or null.
  [[nodiscard]] const Value* find(std::string_view key) const;
  /// A map's value for a key that it must have.
  [[nodiscard]] const Value& at(std::string_view key) const;
  /// Refuses a map with any other key, and suggests the nearest.
  void allow_keys(const std::vector<std::string>& known) const;

  /// Each turns a Value of kind none into a list or a map.
  void push_back(Value item);
  void set(const std::string& key, Value item);
  void erase(std::string_view key);

  /// On one line, as YAML that reads back the same.
  [[nodiscard]] std::string yaml() const;

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw ConfigError(where_, concat(parts...));
  }

 private:
  void expect(Kind kind) const;

  Kind kind_ = Kind::none;
  Location where_;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Value> items_;
  std::shared_ptr<const Finding> finding_;
};

}  // namespace fringe
