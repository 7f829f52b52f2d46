#include "blocks/sources/hdf5_lookup.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "blocks/sources/file_source.h"
#include "core/text/text.h"
#include "fringe/value_types.h"
#include "io/pulsar_mjd.h"

namespace fringe {
namespace {

hdf5::Data find(const hdf5::Group& file, const std::string& dataset, const Value& reference) {
  const Value* attribute = reference.find("attribute");
  if ((attribute == nullptr) == (reference.find("dataset") == nullptr)) {
    reference.fail("give either 'attribute' or 'dataset'");
  }
  if (attribute == nullptr) return file.read(reference.at("dataset").text());
  const std::string& path = attribute->text();
  const std::size_t slash = path.rfind('/');
  if (slash != std::string::npos) {
    return file.object(slash == 0 ? "/" : path.substr(0, slash)).attribute(path.substr(slash + 1));
  }
  const hdf5::Object data = file.object(dataset);
  const bool on_data = data.has_attribute(path) || file.attribute_names().empty();
  return (on_data ? data : file).attribute(path);
}

std::vector<std::string> json_values(const hdf5::Data& data, const std::string& key) {
  const auto document = nlohmann::json::parse(data.text(), nullptr, false);
  if (!document.is_object() || !document.contains(key)) {
    throw Error(data.label, " is not a JSON object with the key '", key, "'");
  }
  std::vector<std::string> words;
  for (const auto& item : document[key]) {
    if (item.is_structured())
      throw Error("'", key, "' in ", data.label, " is not a value or a list of values");
    words.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return words;
}

std::string time_text(const Value& word, const std::string& unit,
                      const std::function<void(const char*)>& warn) {
  const std::string& text = word.text();
  if (unit.empty() && detail::looks_like_date(text)) return text;
  const Rational exact = Rational::parse(text);
  const std::int64_t whole = exact.numerator() / exact.denominator();
  const std::int64_t rest = exact.numerator() % exact.denominator();
  const double number = exact.value();
  if (unit == "mjd" || unit == "pulsar_mjd" || unit == "jd") {
    const double fraction = Rational(rest, exact.denominator()).value();
    const double day = static_cast<double>(whole) + (unit == "jd" ? 0 : 2400000.5);
    const Time stretched = Time::from_utc_julian_date({day, fraction});
    if (unit == "jd") return stretched.iso();
    const Time even = from_pulsar_mjd(whole, fraction);
    if (unit == "pulsar_mjd") return even.iso();
    if (std::abs(stretched.seconds_since(even)) > 1e-6) {
      warn(
          "an MJD falls on a day with a leap second, which is taken to have 86401 s as in astropy; "
          "give 'unit: pulsar_mjd' if the file counts days of 86400 s, as SIGPROC and Unix time "
          "do");
    }
    return stretched.iso();
  }
  if (unit.empty() ? number < 1e8 || number > 1e10 : unit != "unix" || std::abs(number) > 1e11) {
    word.fail("the time ", text,
              " needs 'unit: unix', 'unit: mjd' or 'unit: jd', and 'times' if it counts other "
              "than seconds or days");
  }
  return Time::from_unix(whole).after(rest, exact.denominator()).iso(18);
}

// A period such as 1/196 MHz was rounded to be stored; its simplest fraction undoes that.
std::string scaled(const std::string& word, const Value* times, bool reciprocal) {
  Rational value = Rational::parse(word);
  if (reciprocal && word.find('/') == std::string::npos)
    value = Rational::from_double(parse<double>(word));
  if (times != nullptr) value = value * Rational::parse(times->text());
  return (reciprocal ? 1 / value : value).text();
}

}  // namespace

Value look_up(const hdf5::Group& file, const std::string& dataset, const Value& reference,
              bool is_time, const std::function<void(const char*)>& warn) {
  reference.allow_keys({"attribute", "dataset", "key", "index", "times", "reciprocal", "unit"});
  const hdf5::Data data = find(file, dataset, reference);
  const Value* key = reference.find("key");
  std::vector<std::string> words = key != nullptr ? json_values(data, key->text()) : data.words();
  if (const Value* index = reference.find("index")) {
    const auto place = parse<std::int64_t>(*index);
    if (place < 0 || place >= std::ssize(words))
      index->fail(data.label, " has only ", words.size(), " values");
    words = {words[place]};
  }
  const Value* times = reference.find("times");
  const bool reciprocal =
      reference.find("reciprocal") != nullptr && parse<bool>(reference.at("reciprocal"));
  const std::string unit = reference.find("unit") != nullptr ? reference.at("unit").text() : "";
  Value list(Value::Kind::list, reference.where());
  for (std::string word : words) {
    if (times != nullptr || reciprocal) word = scaled(word, times, reciprocal);
    list.push_back(
        {is_time ? time_text({word, reference.where()}, detail::lower(unit), warn) : word + unit,
         reference.where()});
  }
  return words.size() == 1 ? list.items()[0] : list;
}

}  // namespace fringe
