// A Value is one piece of a description: text, a list or a map, with the place where it was
// written. Here are its accessors, which say what was expected instead, and its way back to YAML.
#include "fringe/value.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace fringe {
namespace {

std::string quoted(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_.+-/ ").find(static_cast<char>(c)) != std::string_view::npos;
  };
  const bool is_null = text == "null" || text == "Null" || text == "NULL";
  if (!text.empty() && !is_null && std::ranges::all_of(text, plain) && text.front() != ' ' &&
      text.back() != ' ' && !(text + " ").starts_with("- ")) {
    return text;
  }
  constexpr std::string_view hex = "0123456789abcdef";
  std::string result = "\"";
  for (const unsigned char c : text) {
    if (c < ' ') {
      result += {'\\', 'x', hex[c / 16], hex[c % 16]};
      continue;
    }
    if (c == '"' || c == '\\') result += '\\';
    result += static_cast<char>(c);
  }
  return result + '"';
}

}  // namespace

Value::Value(Kind kind, Location where) : kind_(kind), where_(std::move(where)) {}

Value::Value(std::string text, Location where, std::shared_ptr<const Finding> finding)
    : Value(std::move(text), std::move(where)) {
  finding_ = std::move(finding);
}

Value::Value(std::string text, Location where)
    : kind_(Kind::text), where_(std::move(where)), text_(std::move(text)) {}

void Value::expect(Kind kind) const {
  if (kind_ == kind) return;
  constexpr std::array names{"nothing", "a single value", "a list", "a map"};
  fail("expected ", names.at(static_cast<int>(kind)), " but found ",
       is_text() ? "'" + text_ + "'" : names.at(static_cast<int>(kind_)));
}

const std::string& Value::text() const {
  expect(Kind::text);
  return text_;
}

const std::vector<Value>& Value::items() const {
  if (!is_map()) expect(Kind::list);
  return items_;
}

const std::vector<std::string>& Value::keys() const {
  if (!is_none()) expect(Kind::map);
  return keys_;
}

const Value* Value::find(std::string_view key) const {
  const auto found = std::ranges::find(keys(), key);
  return found == keys_.end() ? nullptr : &items_[found - keys_.begin()];
}

const Value& Value::at(std::string_view key) const {
  const Value* found = find(key);
  if (found == nullptr) fail("'", key, "' is missing");
  return *found;
}

void Value::allow_keys(const std::vector<std::string>& known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::find(known, key) == known.end()) {
      at(key).fail("unknown key '", key, "'; ", suggest(key, known));
    }
  }
}

void Value::push_back(Value item) {
  if (is_none()) kind_ = Kind::list;
  expect(Kind::list);
  items_.push_back(std::move(item));
}

void Value::set(const std::string& key, Value item) {
  if (is_none()) kind_ = Kind::map;
  if (const Value* found = find(key)) {
    items_[found - items_.data()] = std::move(item);
    return;
  }
  keys_.push_back(key);
  items_.push_back(std::move(item));
}

void Value::erase(std::string_view key) {
  if (const Value* found = find(key)) {
    const auto index = found - items_.data();
    keys_.erase(keys_.begin() + index);
    items_.erase(items_.begin() + index);
  }
}

std::string Value::yaml() const {
  if (is_none()) return "null";
  if (is_text()) return quoted(text_);
  std::vector<std::string> parts(items_.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = (is_map() ? quoted(keys_[i]) + ": " : "") + items_[i].yaml();
  }
  return is_map() ? "{" + join(parts) + "}" : "[" + join(parts) + "]";
}

}  // namespace fringe
