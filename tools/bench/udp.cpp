// Receiving and sending packets within this machine: on loopback, and for XDP on a veth pair.

#include <sched.h>

#include <future>

#include "fringe/block.h"
#include "fringe/log.h"
#include "fringe/pipeline.h"
#include "io/packets/transports.h"
#include "tools/bench/bench.h"
#include "tools/bench/udp_traffic.h"

namespace fringe::bench::udp {
namespace {

/// How packets get to the block.
struct Route {
  std::vector<Endpoint> destinations;
  std::string keys;  ///< The receiver's, besides `listen`.
  int senders = 1;
};

/// Nothing is sent to the ports unless the block has bound them in its turn.
Route on_loopback(int sockets, int threads, int senders) {
  Route route{{}, concat("threads: ", threads), senders};
  for (const BareReceiver& free : std::vector<BareReceiver>(sockets))
    route.destinations.push_back(free.endpoints[0]);
  return route;
}

/// Enough to keep one receiving core busy, if the machine has the cores for them.
int senders_for_one() { return available_cores() >= 8 ? 4 : 1; }

std::string stream_keys(const Case& each) {
  return concat("antennas: ", each.shape.antennas,
                each.shape.channels > 1 ? concat(", channels: ", each.shape.channels) : "",
                ", sample_rate: ", each.shape.sample_rate->text());
}

Description receiver(const Case& each, const Route& route) {
  std::vector<std::string> addresses;
  addresses.reserve(route.destinations.size());
  for (const Endpoint& endpoint : route.destinations)
    addresses.push_back(packets::text_of(endpoint));
  return Description::parse(concat("blocks: [{block: receive_udp, name: in, format: ", each.format,
                                   ", packets: ", each.settings, ", listen: [", join(addresses),
                                   "], ", stream_keys(each), ", socket_buffer: ", socket_buffer,
                                   ", ", route.keys, "}]"));
}

/// Of payload, in Gb/s.
struct Rate {
  double delivered = 0;
  double while_busy = 0;
  double lost_share = 0;
};

double gigabits(const packets::PacketStream& stream, std::int64_t packets) {
  return 8e-9 * static_cast<double>(packets * stream.layout().payload_bytes);
}

Rate bare_rate(const Case& each, double seconds) {
  BareReceiver reader;
  Traffic traffic(each, reader.endpoints, senders_for_one());
  const packets::PacketStream& stream = traffic.source().stream;
  const std::int64_t wire_bytes =
      stream.slot_bytes() + (stream.packets() * stream.layout().header_bytes);
  reader.start([&](std::int64_t bytes) { traffic.slots_taken = bytes / wire_bytes; });
  const Steady::time_point start = Steady::now();
  traffic.run_for(seconds);
  const double busy_s = reader.stop();
  const double taken = gigabits(stream, traffic.slots_taken * stream.packets());
  return {taken / seconds_since(start), taken / busy_s};
}

/// Checks how every slot ends, unless something is missing, and tells the senders how far it is.
class Checker : public Block {
 public:
  explicit Checker(Traffic& traffic) : traffic_(traffic) {}

 private:
  void process(Step& step) override {
    const packets::PacketStream& stream = traffic_.source().stream;
    traffic_.slots_taken = (step.first_frame(in_) + step.frames(in_)) / stream.layout().samples;
    if (!step.weights(in_).complete()) return;
    const packets::Bytes bytes = step.read_bytes(in_);
    for (std::int64_t end = stream.slot_bytes(); end <= std::ssize(bytes);
         end += stream.slot_bytes()) {
      if (bytes[end - 1] != traffic_.source().last_byte()) throw Error("a sample is wrong");
    }
  }

  Input<> in_{this, "in", "", {.packed = true}};
  Traffic& traffic_;
};

Rate block_rate(const Case& each, const Route& route, double seconds) {
  Traffic traffic(each, route.destinations, route.senders);
  Description description = receiver(each, route);
  description.blocks.push_back({"check", {}, [&] { return std::make_unique<Checker>(traffic); }});
  Pipeline pipeline(description, {"cpu"});
  pipeline.start();
  const auto received = [](const BlockReport& report) {
    return report.counters.at("packets_received");
  };
  // The first packets show where the stream starts, and touch the ring's pages.
  for (int i = 0; i < 50 && traffic.slots_taken == 0; ++i) traffic.run_for(seconds / 3);
  const BlockReport before = pipeline.report().block("in");
  const Steady::time_point start = Steady::now();
  const std::int64_t sent = traffic.run_for(seconds);
  BlockReport after = before;
  for (int i = 0; i < 200 && received(after) < sent; ++i) {
    pipeline.wait_for(std::chrono::milliseconds(1));
    after = pipeline.report().block("in");
  }
  const double elapsed_s = seconds_since(start);
  pipeline.drain();
  const BlockReport end = pipeline.wait().block("in");
  if (received(end) > sent || received(end) == 0 ||
      end.counters.at("packets_malformed") + end.counters.at("packets_duplicate") > 0) {
    throw Error("the receiver's counts do not fit what was sent");
  }
  const double taken = gigabits(traffic.source().stream,
                                std::max<std::int64_t>(1, received(after) - received(before)));
  return {taken / elapsed_s, taken / std::max(after.busy_s - before.busy_s, 1e-6),
          1 - (static_cast<double>(received(end)) / static_cast<double>(sent))};
}

using Measure = std::function<Rate(double seconds)>;

/// Runs the two in turns. Reports their delivered rates and, if asked, those for each busy core.
void compare(Context& context, const std::string& name, const Measure& ours,
             const std::string& baseline_name, const Measure& theirs, bool by_core) {
  if (!context.wants(name)) return;
  std::array<std::vector<Rate>, 2> rates;
  for (int repeat = 0; repeat < (context.quick ? 1 : 3); ++repeat) {
    rates[1].push_back(theirs(context.quick ? 0.02 : 0.3));
    rates[0].push_back(ours(context.quick ? 0.02 : 0.3));
  }
  const auto report = [&](const std::string& row, double Rate::* figure) {
    std::array<std::vector<double>, 2> figures;
    for (const int side : {0, 1}) {
      for (const Rate& rate : rates.at(side)) figures.at(side).push_back(rate.*figure);
    }
    context.report({.name = row,
                    .value = median(figures[0]),
                    .unit = "Gb/s",
                    .baseline_name = baseline_name,
                    .baseline = median(figures[1]),
                    .extra = {{"worst_lost_share",
                               std::ranges::max(rates[0], {}, &Rate::lost_share).lost_share}}});
  };
  report(name, &Rate::delivered);
  if (by_core) report(name + ", for each busy core", &Rate::while_busy);
}

std::string name_of(const Case& each, const char* rest) {
  return concat(each.format, ", ", each.stream().layout().payload_bytes, " B, ", rest);
}

Measure receiving(const Case& each, const std::function<Route()>& route) {
  return [=](double seconds) { return block_rate(each, route(), seconds); };
}

Rate send_rate(const Case& each, double seconds, bool bare) {
  const packets::PacketStream stream = each.stream();
  const std::int64_t datagram_bytes = stream.layout().header_bytes + stream.layout().payload_bytes;
  std::atomic<std::int64_t> received_bytes = 0;
  BareReceiver reader;
  reader.start([&](std::int64_t bytes) { received_bytes = bytes; });
  if (bare)
    return {gigabits(stream, 1) *
            bare_send_rate(reader.endpoints[0], static_cast<int>(datagram_bytes), seconds)};
  Pipeline pipeline(
      Description::parse(concat("blocks: [{block: simulate, dtype: ",
                                stream.layout().complex ? "ci8, " : "i8, ", stream_keys(each),
                                ", repeat: true, start_time: 2025-01-01T00:00:00Z, duration: 10000 "
                                "s}, {block: send_udp, name: out, speed: 1e6, format: ",
                                each.format, ", packets: ", each.settings,
                                ", destination: ", packets::text_of(reader.endpoints[0]), "}]")),
      {"cpu"});
  pipeline.start();
  const auto sent = [&] { return pipeline.report().block("out").counters.at("packets_sent"); };
  while (sent() == 0 && !pipeline.wait_for(std::chrono::milliseconds(10))) {
  }
  pipeline.wait_for(std::chrono::milliseconds(static_cast<int>(300 * seconds)));
  const std::int64_t before = sent();
  const Steady::time_point start = Steady::now();
  pipeline.wait_for(std::chrono::milliseconds(static_cast<int>(1000 * seconds)));
  const double rate = gigabits(stream, sent() - before) / seconds_since(start);
  pipeline.drain();
  pipeline.wait();
  for (int i = 0; i < 100 && received_bytes == 0; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  if (received_bytes == 0 || received_bytes > (sent() + 1) * datagram_bytes)
    throw Error("what came does not fit what was sent");
  return {rate};
}

/// Runs in a thread with a network namespace of its own, which its pipelines' threads inherit. Only
/// root can make one that may load XDP programs.
void bench_xdp(Context& context, const Case& each) {
  const std::string name = name_of(each, "XDP on a veth pair");
  if (!context.wants(name)) return;
  const std::string links = concat(
      "PATH=$PATH:/usr/sbin; m='mtu ", each.stream().layout().payload_bytes > 1400 ? 9000 : 1500,
      "'; ip link add out $m up type veth peer name in $m && ip link set in up && "
      "ip address add 10.0.0.1/24 dev out && ip address add 10.0.0.2/24 dev in && "
      "echo 1 > /proc/sys/net/ipv4/conf/in/accept_local");
  const auto route = [](const char* transport) {
    return [=] {
      return Route{{{"239.10.0.1", 7148, "out"}}, concat("interface: in, transport: ", transport)};
    };
  };
  try {
    if (unshare(CLONE_NEWNET) != 0 || std::system(links.c_str()) != 0)
      throw Error("it needs root and iproute2, for a network namespace");
    const std::unique_ptr<Transport> probe = packets::load_transport("xdp", {});
    probe->plan({{{"239.10.0.1", 7148, "in"}}, 1, 1});
    probe->open();
  } catch (const Error& error) {
    return log(LogLevel::warning, concat("'", name, "' is left out: ", error.what()));
  }
  compare(context, name, receiving(each, route("xdp")), "sockets",
          receiving(each, route("sockets")), true);
}

/// Notes when each visibility reaches the host.
class Stopwatch : public Block {
 public:
  explicit Stopwatch(std::vector<Steady::time_point>& times) : times_(times) {}

 private:
  void plan() override { prefer_gulp(1); }
  void process(Step& step) override {
    times_.push_back(Steady::now());
    const bool whole = step.weights(in_).complete();
    if (whole && std::abs(step.read(in_).back() - cf32(2)) > 1e-5)
      throw Error("a visibility is wrong");
  }

  Input<cf32> in_{this};
  std::vector<Steady::time_point>& times_;
};

void bench_latency(Context& context) {
  constexpr int slots_per_integration = 4;
  const Case each{"spead_feng", "{ticks_per_spectrum: 2048}", {8, 2, 16, Rational(100'000)}};
  const std::string name = "last packet to visibility, 8 antennas x 16 channels";
  if (!context.wants(name)) return;
  const Route route = on_loopback(1, 1, 1);
  Source source(each, route.destinations);
  const std::int64_t frames = slots_per_integration * source.stream.layout().samples;
  std::vector<Steady::time_point> arrivals;
  Description description = receiver(each, route);
  description.blocks.push_back(
      {"correlate", parse_yaml(concat("{integration: ", frames, " samples}"))});
  description.blocks.push_back(
      {"stopwatch", {}, [&] { return std::make_unique<Stopwatch>(arrivals); }});
  Pipeline pipeline(description, {context.device.text()});
  pipeline.start();

  std::vector<Steady::time_point> departures;
  const Steady::time_point start = Steady::now();
  for (int slot = 1; slot <= slots_per_integration * (context.quick ? 8 : 200); ++slot) {
    std::this_thread::sleep_until(start +
                                  std::chrono::duration<double>(slot * source.stream.slot_s()));
    const Steady::time_point last = source.send(1, true);
    if (slot % slots_per_integration == 0) departures.push_back(last);
  }
  for (int i = 0; i < 200 && pipeline.report().block("stopwatch").frames < std::ssize(departures);
       ++i) {
    pipeline.wait_for(std::chrono::milliseconds(10));
  }
  pipeline.drain();
  pipeline.wait();
  if (arrivals.size() != departures.size()) throw Error("visibilities were lost");
  std::vector<double> delays_ms;
  for (std::size_t i = 4; i < arrivals.size(); ++i) {  // The first wait for the stream to be found.
    delays_ms.push_back(
        std::chrono::duration<double, std::milli>(arrivals[i] - departures[i]).count());
  }
  context.report({.name = name,
                  .value = median(delays_ms),
                  .unit = "ms",
                  .extra = {{"worst_ms", std::ranges::max(delays_ms)}}});
}

void bench_udp(Context& context) {
  set_log_level(LogLevel::warning);  // Each receiver would say where it listens.
  const PacketShape feng{8, 2, 64, Rational(835'937)};
  const Case large{"spead_feng", "{ticks_per_spectrum: 2048}", feng};
  const Case small{"spead_feng", "{ticks_per_spectrum: 2048, payload: 1024}", feng};
  const Case digitiser{"spead_digitiser", "{}", {8, 2, 1, Rational(200'000'000)}};
  const Case vdif{"vdif", "{payload: 1024}", {16, 2, 1, Rational(65'536'000)}};
  const Case tbx{
      "lwa_tbx", "{channels_per_packet: 16, first_channel: 1024}", {256, 2, 512, Rational(25'000)}};
  for (const Case& each : {large, small, digitiser, vdif, tbx}) {
    compare(
        context, name_of(each, "one thread"),
        receiving(each, [] { return on_loopback(1, 1, senders_for_one()); }),
        "a bare loop with UDP_GRO", [&](double seconds) { return bare_rate(each, seconds); }, true);
  }
  // Four threads need eight senders, and cores for all.
  if (context.quick || available_cores() >= 14) {
    compare(context, name_of(large, "four threads"),
            receiving(large, [] { return on_loopback(4, 4, 8); }), "one thread",
            receiving(large, [] { return on_loopback(4, 1, 8); }), false);
  }
  for (const Case& each : {large, small, digitiser}) {
    compare(
        context, name_of(each, "sending"),
        [&](double seconds) { return send_rate(each, seconds, false); },
        "a bare loop with UDP_SEGMENT",
        [&](double seconds) { return send_rate(each, seconds, true); }, false);
  }
  for (const Case& each : {large, small})
    std::async(std::launch::async, [&] { bench_xdp(context, each); }).get();
  bench_latency(context);
}

}  // namespace

FRINGE_BENCHMARK(bench_udp, "udp", "Receiving and sending packets, and the delay to a visibility");

}  // namespace fringe::bench::udp
