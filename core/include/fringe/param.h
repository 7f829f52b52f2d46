// A block's parameters. Each is declared once; validation and the reference follow from that.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fringe/value_types.h"

namespace fringe {

class ParamBase;

/// Something that has parameters: a block, or a sub-map of one.
class ParamSet {
 public:
  ParamSet() = default;
  ParamSet(const ParamSet&) = delete;
  ParamSet& operator=(const ParamSet&) = delete;
  ~ParamSet() = default;

  [[nodiscard]] const std::vector<ParamBase*>& params() const { return params_; }
  /// Sets the parameters from a map. Refuses unknown keys and missing required ones.
  /// `other_keys` are only for suggestions.
  void configure(const Value& map, std::vector<std::string> other_keys = {});

 private:
  friend class ParamBase;
  std::vector<ParamBase*> params_;
};

/// Whether a parameter may change while data flows. A change runs plan() again, then update().
enum class Liveness : std::uint8_t { fixed, live };
inline constexpr Liveness live = Liveness::live;

/// Whether a `steer` sets a parameter.
enum class Steered : std::uint8_t {
  no,
  ahead,    ///< From data that has not passed through the parameter's block.
  in_loop,  ///< From data that has.
};

class ParamBase {
 public:
  /// What the reference says of a parameter.
  struct Info {
    std::string name;
    std::string doc;
    std::string type;
    bool required = false;
    std::string default_text = {};
    Liveness liveness = Liveness::fixed;
    bool takes_findings = false;
  };

  ParamBase(const ParamBase&) = delete;
  ParamBase& operator=(const ParamBase&) = delete;
  virtual ~ParamBase() = default;

  [[nodiscard]] const Info& info() const { return info_; }
  /// Whether the description set it.
  [[nodiscard]] bool given() const { return given_; }
  /// The parameters of a sub-map; else null.
  [[nodiscard]] virtual const ParamSet* members() const { return nullptr; }
  void assign(const Value& value);
  /// Known from the first plan() on.
  [[nodiscard]] Steered steered() const { return steered_; }
  void set_steered(Steered how) { steered_ = how; }

  /// Throws a ConfigError at this parameter's line: "'taps' must be at least 1".
  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw ConfigError(where_, "'", info_.name, "' ", parts...);
  }
  template <class... Parts>
  void require(bool condition, const Parts&... parts) const {
    if (!condition) fail(parts...);
  }

 protected:
  ParamBase(ParamSet* owner, Info info);

 private:
  virtual void read(const Value& value) = 0;

  Info info_;
  Location where_;
  bool given_ = false;
  Steered steered_ = Steered::no;
};

/// A parameter of any type that has a ValueType. Without a default it is required, unless it is a
/// std::optional.
template <class T>
class Param : public ParamBase {
 public:
  Param(ParamSet* owner, const char* name, const char* doc)
      : Param(owner, name, doc, Liveness::fixed) {}
  // A template, so that `{}` in the last place is a default value.
  template <std::same_as<Liveness> Live>
  Param(ParamSet* owner, const char* name, const char* doc, Live liveness)
      : ParamBase(owner, {name, doc, ValueType<T>::name(), !optional, "", liveness,
                          detail::TakesFindings<T>}) {}
  Param(ParamSet* owner, const char* name, const char* doc, T initial,
        Liveness liveness = Liveness::fixed)
      : ParamBase(owner, {name, doc, ValueType<T>::name(), false, show(initial), liveness,
                          detail::TakesFindings<T>}),
        value_(std::move(initial)) {}

  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

 private:
  static constexpr bool optional = requires(T value) { value.has_value(); };

  static std::string show([[maybe_unused]] const T& value) {
    if constexpr (requires { ValueType<T>::show(value); }) {
      return ValueType<T>::show(value);
    } else {
      return "";
    }
  }
  void read(const Value& value) override { value_ = parse<T>(value); }

  T value_{};
};

/// One of a few words, in any letter case. The first is the default.
class Choice : public ParamBase {
 public:
  Choice(ParamSet* owner, const char* name, const char* doc, std::vector<std::string> words);

  const std::string& operator*() const { return words_[index_]; }
  /// The enumerator at the same place as the chosen word.
  template <class Enum>
  [[nodiscard]] Enum as() const {
    return static_cast<Enum>(index_);
  }

 private:
  void read(const Value& value) override;

  std::vector<std::string> words_;
  std::size_t index_ = 0;
};

/// An optional sub-map. T declares its parameters on the ParamSet* that it is constructed from,
/// so the same T can also be a plain member of a block.
template <class T>
class Group : public ParamBase {
 public:
  Group(ParamSet* owner, const char* name, const char* doc, Liveness liveness = Liveness::fixed)
      : ParamBase(owner, {name, doc, "map", false, "", liveness}) {}

  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }
  [[nodiscard]] const ParamSet* members() const override { return &set_; }

 private:
  void read(const Value& value) override { set_.configure(value); }

  ParamSet set_;
  T value_{&set_};
};

/// The `path` and `overwrite` parameters of a sink. Before anything runs, the planner resolves the
/// path against the output folder and refuses one that exists, is an input, or is written twice.
class OutputFile : public ParamBase {
 public:
  OutputFile(ParamSet* owner, const char* doc);

  const std::string& operator*() const { return path_; }
  /// For a sink that derives further file names from the path.
  [[nodiscard]] bool may_overwrite() const { return forced_ || *overwrite_; }
  void resolve(const std::string& output_folder, bool force);

 private:
  void read(const Value& value) override;

  Param<bool> overwrite_;
  std::string path_;
  bool forced_ = false;
};

}  // namespace fringe
