#include "pipelines/watch/server.h"

#include <httplib.h>
#include <openssl/crypto.h>

#include <nlohmann/json.hpp>

#include "core/text/table.h"
#include "fringe/log.h"
#include "pipelines/describe/variables.h"
#include "pipelines/watch/connections.h"
#include "pipelines/watch/previews.h"

namespace fringe::detail {
namespace {

using httplib::Request;
using httplib::Response;
using Json = nlohmann::json;

constexpr const char* json_type = "application/json";
constexpr int bad_request = 400;
constexpr int unauthorised = 401;
constexpr int forbidden = 403;
constexpr int not_found = 404;
constexpr int conflict = 409;
constexpr int too_large = 413;
constexpr int unavailable = 503;

const char* page_file(const std::string& name) {
  static const std::map<std::string, const char*> files{
#include "page.inc"
  };
  return files.at(name);
}

bool is_loopback(const std::string& host) {
  const std::string plain = host.starts_with("::ffff:") ? host.substr(7) : host;
  in_addr numeric{};
  const bool is_ipv4 = inet_pton(AF_INET, plain.c_str(), &numeric) == 1;
  return is_ipv4 ? plain.starts_with("127.") : plain == "::1" || plain == "localhost";
}

std::string without_brackets(const std::string& host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

void answer(Response& response, int status, const std::string& text) {
  response.status = status;
  response.set_content(text + "\n", "text/plain; charset=utf-8");
}

Value to_value(const Json& json, int depth) {
  const Location where{"the request"};
  if (json.is_null()) return Value(Value::Kind::none, where);
  if (json.is_primitive()) return {json.is_string() ? json.get<std::string>() : json.dump(), where};
  if (depth > 64 || (json.is_object() && json.size() > 1000)) {
    throw ConfigError("the request has over 64 levels, or a map of over 1000 keys");
  }
  Value value(json.is_object() ? Value::Kind::map : Value::Kind::list, where);
  for (auto item = json.begin(); item != json.end(); ++item) {
    Value inner = to_value(*item, depth + 1);
    json.is_object() ? value.set(item.key(), std::move(inner)) : value.push_back(std::move(inner));
  }
  return value;
}

/// YAML's parser explains mistakes best, but it would take seconds over a long body.
Value parse_body(const std::string& text) {
  if (text.size() <= 256 << 10) return parse_yaml(text, {"the request"});
  const auto opens_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::ranges::count_if(text, opens_value) > 1'000'000) {
    throw ConfigError("the request has over 1000000 values; keep large arrays in HDF5 files");
  }
  const Json json = Json::parse(text, nullptr, false);
  if (json.is_discarded()) throw ConfigError("the request is not valid JSON");
  return to_value(json, 0);
}

}  // namespace

/// The library's parsing and routing, from memory to memory. Connections does its sockets' work.
class Router : public httplib::Server {
 public:
  [[nodiscard]] int listener() const { return svr_sock_; }

  std::string respond(const std::string& text, const std::string& peer) {
    httplib::detail::BufferStream stream;
    stream.write(text.data(), text.size());
    bool closed = false;
    process_request(stream, true, closed, [&](Request& request) {
      request.remote_addr = peer;
      // Either would let a short request cost much time or memory.
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");
      request.headers.erase("Expect");
    });
    return stream.get_buffer().substr(text.size());
  }
};

HttpAddress HttpAddress::parse(const std::string& text) {
  std::string rest = text.starts_with("http://") ? text.substr(7) : text;
  if (rest.ends_with('/')) rest.pop_back();
  const std::size_t colon = rest.rfind(':');
  const std::string port = rest.substr(colon + 1);
  if (port.empty() || port.size() > 5 ||
      port.find_first_not_of("0123456789") != std::string::npos || std::stoi(port) > 65535) {
    throw ConfigError("'", text, "' is not [HOST:]PORT, with a port up to 65535");
  }
  const bool has_host = colon != std::string::npos && colon > 0;
  return {has_host ? without_brackets(rest.substr(0, colon)) : "127.0.0.1", std::stoi(port)};
}

std::string HttpAddress::text() const {
  return concat(host.find(':') == std::string::npos ? host : "[" + host + "]", ":", port);
}

class Server::State {
 public:
  State(Pipeline& pipeline, const Graph& graph, const PipelineOptions& options)
      : address(HttpAddress::parse(options.monitor)),
        pipeline_(pipeline),
        token_(options.monitor_token),
        previews_(graph) {
    route();
    // The library's default, SO_REUSEPORT, would let two runs share a port unawares.
    http_.set_socket_options([](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    const std::string asked = address.text();
    if (address.port == 0) {
      address.port = http_.bind_to_any_port(address.host);
    } else if (!http_.bind_to_port(address.host, address.port)) {
      address.port = -1;
    }
    if (address.port < 0) {
      throw Error("the monitor cannot listen on ", asked,
                  "; is the port in use, or the host another's?");
    }
    connections_.emplace(http_.listener(), std::bind_front(&Router::respond, &http_));
  }

  HttpAddress address;

 private:
  void route() {
    http_.set_default_headers(
        {{"Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'"},
         {"X-Content-Type-Options", "nosniff"},
         {"Cache-Control", "no-store"}});
    get("/", "text/html; charset=utf-8", [] { return page_file("page.html"); });
    get("/page.css", "text/css", [] { return page_file("page.css"); });
    get("/page.js", "text/javascript", [] { return page_file("page.js"); });
    get("/page.plots.js", "text/javascript", [] { return page_file("page.plots.js"); });
    get("/status", json_type, [this] { return pipeline_.report().json(); });
    get("/metrics", "text/plain; version=0.0.4; charset=utf-8",
        [this] { return pipeline_.report().prometheus(); });
    http_.Get("/previews", [this](const Request& request, Response& response) {
      if (!meant_for_us(request, response)) return;
      const PlotChoice choice{request.get_param_value("antenna"), request.get_param_value("with"),
                              request.get_param_value("product")};
      response.set_content(previews_.json(choice), json_type);
    });
    http_.Get("/health", [this](const Request& request, Response& response) {
      if (!meant_for_us(request, response)) return;
      const Report report = pipeline_.report();
      if (report.status != Status::running) return answer(response, unavailable, "ended");
      if (!report.stall.empty()) return answer(response, unavailable, report.stall);
      if (std::ranges::none_of(report.blocks, &BlockReport::frames))
        return answer(response, unavailable, "no data yet");
      answer(response, 200, "ok");
    });
    // The library would unpack the body of any other request, without a limit.
    http_.set_pre_routing_handler([](const Request& request, Response& response) {
      using Verdict = Router::HandlerResponse;
      if (request.method == "GET" || request.method == "HEAD") return Verdict::Unhandled;
      if (request.method == "POST" && (request.path == "/set" || request.path == "/cancel"))
        return Verdict::Unhandled;
      answer(response, not_found, "changes go to POST /set");
      return Verdict::Handled;
    });
    post("/set", [this](const Value& body, const std::string& peer) { change(body, peer); });
    post("/cancel", [this](const Value& body, const std::string& peer) {
      body.allow_keys({"id"});
      pipeline_.cancel(parse<std::int64_t>(body.at("id")));
      log(LogLevel::info, concat(peer, " cancelled change ", body.at("id").text()));
    });
    http_.Get("/changes", [this](const Request& request, Response& response) {
      if (!meant_for_us(request, response) || !is_trusted(request, response)) return;
      Json list = Json::array();
      for (const WaitingChange& each : pipeline_.waiting()) {
        list.push_back({{"id", each.id},
                        {"block", each.block},
                        {"param", each.param},
                        {"value", each.value.yaml()},
                        {"at", each.at ? Json(each.at->iso()) : Json()}});
      }
      response.set_content(list.dump(-1, ' ', false, Json::error_handler_t::replace), json_type);
    });
  }

  /// `act` gets the body and the peer's address, and throws what it refuses with.
  void post(const char* path, const std::function<void(const Value&, const std::string&)>& act) {
    http_.Post(path, [=, this](const Request& request, Response& response,
                               const httplib::ContentReader& read) {
      if (!meant_for_us(request, response) || !may_change(request, response)) return;
      std::string body;
      const auto fits = [&] { return body.size() <= Connections::longest_body; };
      const auto take = [&](const char* data, std::size_t size) {
        body.append(data, size);
        return fits();
      };
      if (!read(take))
        return answer(response, fits() ? bad_request : too_large,
                      "the body is damaged, or over 16 MiB");
      if (pipeline_.report().status != Status::running)
        return answer(response, conflict, "the run has ended");
      try {
        act(parse_body(body), request.remote_addr);
        answer(response, 200, "accepted");
      } catch (const Error& error) {
        answer(response, bad_request, error.what());
      }
    });
  }

  void get(const char* path, const char* type, const std::function<std::string()>& content) {
    http_.Get(path, [=, this](const Request& request, Response& response) {
      if (meant_for_us(request, response)) response.set_content(content(), type);
    });
  }

  // A page elsewhere can point a name of its own at loopback; its requests then carry that name.
  bool meant_for_us(const Request& request, Response& response) const {
    const std::string header = request.get_header_value("Host");
    const std::string host = header.ends_with(']') ? header : header.substr(0, header.rfind(':'));
    if (!is_loopback(address.host) || host.empty() || is_loopback(without_brackets(host)))
      return true;
    answer(response, forbidden, "this monitor answers only to localhost");
    return false;
  }

  bool may_change(const Request& request, Response& response) const {
    // Browsers state the origin of every POST, and our own page sends none.
    if (request.has_header("Origin") ||
        !request.get_header_value("Content-Type").starts_with(json_type)) {
      answer(response, forbidden, "changes are JSON, and are not taken from web pages");
      return false;
    }
    return is_trusted(request, response);
  }

  bool is_trusted(const Request& request, Response& response) const {
    const std::string wanted = "Bearer " + token_;
    const std::string given = request.get_header_value("Authorization");
    const bool has_token = !token_.empty() && given.size() == wanted.size() &&
                           CRYPTO_memcmp(given.data(), wanted.data(), wanted.size()) == 0;
    if (has_token || is_loopback(request.remote_addr)) return true;
    answer(response, unauthorised,
           "changes from another machine need the token that the run was given in FRINGE_TOKEN");
    return false;
  }

  void change(const Value& body, const std::string& peer) {
    body.allow_keys({"block", "param", "value", "at"});
    const std::string& block = body.at("block").text();
    const std::string& param = body.at("param").text();
    const Value* at = body.find("at");
    pipeline_.set(block, param, body.at("value"),
                  at != nullptr ? std::optional(parse<Time>(*at)) : std::nullopt);
    log(LogLevel::info, concat(peer, " set ", block, ".", param));
  }

  Pipeline& pipeline_;
  std::string token_;
  Previews previews_;
  Router http_;
  std::optional<Connections> connections_;
};

Server::Server(Pipeline& pipeline, const Graph& graph, const PipelineOptions& options)
    : state_(std::make_unique<State>(pipeline, graph, options)) {}

Server::~Server() = default;

const HttpAddress& Server::address() const { return state_->address; }

namespace {

Json to_json(const Value& value) {
  if (value.is_none()) return nullptr;
  if (value.is_text()) return value.text();
  Json json = value.is_map() ? Json::object() : Json::array();
  for (std::size_t i = 0; i < value.items().size(); ++i) {
    (value.is_map() ? json[value.keys()[i]] : json[i]) = to_json(value.items()[i]);
  }
  return json;
}

/// Posts `body`, or without one gets the path. Returns the answer, and throws a refusal.
std::string ask(const HttpAddress& address, const std::string& token, const char* path,
                const Json& body = {}) {
  httplib::Client client(address.host, address.port);
  client.set_connection_timeout(10);
  client.set_read_timeout(60);
  if (!token.empty()) client.set_bearer_token_auth(token);
  const httplib::Result result =
      body.is_null() ? client.Get(path) : client.Post(path, body.dump(), json_type);
  if (!result)
    throw Error("no pipeline answers at ", address.text(), "; was it run with --monitor?");
  const std::string reason = result->body.substr(0, result->body.find_last_not_of('\n') + 1);
  if (result->status == bad_request) throw ConfigError(reason);
  if (result->status != 200) throw Error("the change was refused (", result->status, "): ", reason);
  return result->body;
}

}  // namespace

std::string request_list(const HttpAddress& address, const std::string& token) {
  std::vector<std::vector<std::string>> rows{{"id", "at", "change"}};
  for (const Json& each : Json::parse(ask(address, token, "/changes"))) {
    const auto text = [&](const char* key) { return each.at(key).get<std::string>(); };
    rows.push_back({each.at("id").dump(), each.at("at").is_null() ? "at once" : text("at"),
                    concat(text("block"), ".", text("param"), "=", text("value"))});
  }
  return table(rows);
}

void request_cancel(const HttpAddress& address, std::int64_t id, const std::string& token) {
  ask(address, token, "/cancel", {{"id", id}});
}

void request_change(const HttpAddress& address, const std::string& setting, const std::string& at,
                    const std::string& token) {
  const std::size_t dot = setting.find('.');
  if (dot >= setting.find('=') || setting.find('=') == std::string::npos) {
    throw ConfigError("a change is BLOCK.PARAM=VALUE, not '", setting, "'");
  }
  const Override change = Override::parse(setting);
  Json body{{"block", change.name.substr(0, change.name.find('.'))},
            {"param", change.name.substr(change.name.find('.') + 1)},
            {"value", to_json(change.value)}};
  if (!at.empty()) body["at"] = at;
  ask(address, token, "/set", body);
}

}  // namespace fringe::detail
