// Binds Spec, which describes a stream, and Value, a piece of a description.
#include "fringe/kit/array_param.h"
#include "fringe/labels.h"
#include "tools/python/bindings.h"

namespace fringe::python {
namespace {

/// From None, text, and lists and dicts of those.
Value value_from(nb::handle given, const Location& where) {
  if (given.is_none()) return Value(Value::Kind::none, where);
  if (nb::isinstance<nb::str>(given)) return {nb::cast<std::string>(given), where};
  const bool is_map = nb::isinstance<nb::dict>(given);
  Value value(is_map ? Value::Kind::map : Value::Kind::list, where);
  for (const nb::handle item : given) {
    is_map ? value.set(nb::cast<std::string>(item), value_from(given[item], where))
           : value.push_back(value_from(item, where));
  }
  return value;
}

nb::object read_as(const Value& value, const std::string& type) {
  if (type == ValueType<bool>::name()) return nb::cast(parse<bool>(value));
  if (type == ValueType<std::int64_t>::name()) return nb::cast(parse<std::int64_t>(value));
  if (type == ValueType<double>::name()) return nb::cast(parse<double>(value));
  if (type == ValueType<Frequency>::name()) return nb::cast(parse<Frequency>(value).hz());
  if (type == ValueType<Seconds>::name()) return nb::cast(parse<Seconds>(value).s);
  if (type == ValueType<Length>::name()) return nb::cast(parse<Length>(value).m);
  if (type == ValueType<Angle>::name()) return nb::cast(parse<Angle>(value).rad);
  if (type == ValueType<Time>::name()) return nb::cast(parse<Time>(value).iso());
  if (type == ValueType<Path>::name()) return nb::cast(parse<Path>(value).text);
  if (type == ValueType<Duration>::name()) parse<Duration>(value);
  if (type != "array") return nb::cast(value.text());
  const auto array = parse<Array>(value);
  return nb::make_tuple(array.shape, array.real, array.imag);
}

void bind_value(nb::module_& module) {
  nb::class_<Value>(module, "Value")
      .def(
          "__init__",
          [](Value* self, nb::handle given, const std::string& origin) {
            new (self) Value(value_from(given, {origin}));
          },
          nb::arg().none(), nb::arg())
      .def_prop_ro(
          "kind",
          [](const Value& value) {
            return std::array{"none", "text", "list", "map"}.at(static_cast<int>(value.kind()));
          })
      .def("items", &Value::items, nb::rv_policy::copy)
      .def("keys", &Value::keys)
      .def("read_as", read_as);
}

Time start_of(const Spec& spec, std::int64_t frame) { return spec.require_clock().time_of(frame); }

void bind_spec(nb::module_& module) {
  nb::class_<Axis>(module, "Axis")
      .def(nb::init<std::string, std::int64_t>())
      .def_ro("name", &Axis::name)
      .def_ro("size", &Axis::size)
      .def_rw("coordinates", &Axis::coordinates)
      .def_rw("unit", &Axis::unit);

  nb::class_<Spec>(module, "Spec")
      .def(nb::init<>())
      .def("copy", [](const Spec& spec) { return spec; })
      .def_prop_rw(
          "dtype", [](const Spec& spec) { return std::string(name_of(spec.dtype)); },
          [](Spec& spec, const std::string& name) { spec.dtype = parse_dtype(name); })
      .def_rw("frame_axis", &Spec::frame_axis)
      .def_rw("axes", &Spec::axes, nb::rv_policy::copy)
      .def_rw("frames", &Spec::frames, nb::for_setter(nb::arg().none()))
      .def_rw("live", &Spec::live)
      .def_rw("products", &Spec::products)
      .def_rw("attributes", &Spec::attributes)
      .def_prop_rw(
          "scale", [](const Spec& spec) { return spec.scale ? *spec.scale : std::vector<float>(); },
          [](Spec& spec, const std::vector<float>& scale) {
            spec.scale = scale.empty() ? nullptr : std::make_shared<std::vector<float>>(scale);
          })
      .def("rate", [](const Spec& spec) { return spec.clock ? spec.clock->rate.text() : ""; })
      .def("time_of",
           [](const Spec& spec, std::int64_t frame) { return start_of(spec, frame).iso(); })
      .def("uneven_offsets",
           [](const Spec& spec, std::int64_t first, std::int64_t count) {
             std::vector<double> offsets_s;
             for (std::int64_t i = 0; spec.require_clock().times && i < count; ++i)
               offsets_s.push_back(start_of(spec, first + i).seconds_since(start_of(spec, first)));
             return offsets_s;
           })
      .def("frames_in",
           [](const Spec& spec, const Value& value) { return parse<Duration>(value).frames(spec); })
      .def("band",
           [](const Spec& spec) -> nb::object {
             if (!spec.band) return nb::none();
             return nb::make_tuple(spec.band->frequencies_hz, spec.band->channel_width_hz);
           })
      .def("set_band",
           [](Spec& spec, const std::vector<double>& frequencies_hz, double width_hz) {
             spec.band = {frequencies_hz, width_hz,
                          spec.band ? spec.band->sideband : Sideband::upper};
           })
      .def("antennas",
           [](const Spec& spec) {
             nb::list rows;
             for (const Antenna& each :
                  spec.telescope ? spec.telescope->antennas : std::vector<Antenna>())
               rows.append(nb::make_tuple(each.name, each.enu_m[0], each.enu_m[1], each.enu_m[2]));
             return rows;
           })
      .def("feeds",
           [](const Spec& spec) {
             return !spec.telescope ? "" : spec.telescope->feeds == Feeds::xy ? "XY" : "RL";
           })
      .def("baselines",
           [](const Spec& spec) {
             Sizes pairs;
             for (const Baseline& each : spec.baselines)
               pairs.insert(pairs.end(), {each.first, each.second});
             return pairs;
           })
      .def("validity",
           [](const Spec& spec) -> nb::object {
             if (!spec.validity) return nb::none();
             return nb::make_tuple(spec.validity->axes, spec.validity->run);
           })
      .def("records",
           [](const Spec& spec) -> nb::object {
             if (!spec.records) return nb::none();
             nb::list columns;
             for (const Records::Column& each : spec.records->columns)
               columns.append(nb::make_tuple(each.name, each.unit, each.is_integer, each.words));
             return nb::make_tuple(columns, spec.records->start.iso());
           })
      .def("start_at",
           [](Spec& spec, std::int64_t frame) {
             if (spec.clock) spec.clock = spec.clock->advanced(frame);
           })
      .def("select", select_labels)
      .def("difference",
           [](const Spec& spec, const Spec& other) { return label_difference(spec, other); })
      .def("shape_text", &Spec::shape_text);
}

}  // namespace

void bind_streams(nb::module_& module) {
  bind_value(module);
  bind_spec(module);
}

}  // namespace fringe::python
