// Typed queries to the subnet administrator.
#pragma once

#include <boost/stl_interfaces/iterator_interface.hpp>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include <madbind/detail/service.hpp>
#include <madbind/sa/records.hpp>
#include <madbind/sa/topology_records.hpp>
#include <madbind/vendor.hpp>
#include <madbind/wire/sa.hpp>

namespace madbind::sa {

/// Why the SA has said no.
enum class refusal {
  no_resources = 1,
  invalid_request = 2,
  no_records = 3,
  too_many_records = 4,
  invalid_gid = 5,
  insufficient_components = 6,
  denied = 7,
  unsupported = 256,  ///< Or any other status.
};

MADBIND_API error_code make_error_code(refusal code) noexcept;

}  // namespace madbind::sa

template <>
struct boost::system::is_error_code_enum<madbind::sa::refusal> : std::true_type {};

namespace madbind::sa {

namespace detail {

class client_state;

/// Which records of an answer to keep.
struct record_filter {
  std::function<bool(std::span<const std::byte> record)> keeps;  ///< Null for all.
  std::size_t record_size = 0;
  bool wants_one = false;
};

MADBIND_API void start_query(client_state& client, madbind::detail::result_handler<message> done, message&& request,
                             record_filter filter);
/// The distance between the records of a reply.
MADBIND_API result<std::size_t> stride_of(const message& reply, std::size_t record_size);
MADBIND_API message multipath_request(std::span<const gid> sources, std::span<const gid> destinations,
                                      const path_query& like);

template <record_kind Kind>
message request_for(method asking, const Kind& query) {
  message made{mgmt_class::subnet_admin, asking, Kind::attribute};
  made.headers<wire::sa_header>().component_mask = encode(query, made.data());
  return made;
}

/// An SA passes over the fields that it cannot select by, so the client checks what it can. The rest only the SA can
/// judge: a path or group has selectors, a lease runs down, and any LID of a port selects its base LID.
template <record_kind Query>
constexpr bool client_checks(const field& at) noexcept {
  if constexpr (requires { &Query::mtu_selector; } || std::is_same_v<record_of<Query>, service_record>) return false;
  return at.name != "lid" && at.name != "base_lid" && at.name != "from_lid" && at.name != "to_lid";
}

/// An SA shows these as zero to a client without its SM key.
constexpr bool may_be_hidden(const field& at) noexcept {
  return at.name == "m_key" || at.name == "sm_key" || at.name == "qp";
}

template <record_kind Query>
bool fits(const Query& query, const record_of<Query>& record) {
  bool same = true;
  const auto compare = [&same]<class Value>(const field& at, const std::optional<Value>& wanted, const Value& found) {
    if (wanted && *wanted != found && client_checks<Query>(at)) same = same && may_be_hidden(at) && found == Value{};
  };
  Query::for_each_field(compare, query, record);
  return same;
}

/// A Get or GetTable, and the filter for its answer. A Get by a field that no SA selects by becomes a GetTable.
template <record_kind Kind>
std::pair<message, record_filter> query_for(method asking, const Kind& given) {
  // A whole record asks for its present state, in which the fields that an SA passes over may have changed.
  if constexpr (std::is_same_v<Kind, record_of<Kind>>) return {request_for(asking, given), {}};
  query_of<Kind> query;
  record_filter filter{nullptr, Kind::size, asking == method::get};
  bool checks = false;
  const auto take = [&](const field& at, auto& wanted, const auto& value) {
    wanted = value;
    checks = checks || (wanted && client_checks<query_of<Kind>>(at));
    if (wanted && at.components == 0) asking = method::get_table;
  };
  Kind::for_each_field(take, query, given);
  if (checks)
    filter.keeps = [query](std::span<const std::byte> at) { return fits(query, decode<record_of<Kind>>(at)); };
  return {request_for(asking, given), std::move(filter)};
}

}  // namespace detail

/// A range over the bytes of a reply. Each record is decoded when it is read.
template <record_kind Record>
class table {
public:
  class iterator
      : public boost::stl_interfaces::proxy_iterator_interface<iterator, std::random_access_iterator_tag, Record> {
  public:
    iterator() = default;
    iterator(const table* over, std::size_t index) noexcept
        : table_{over}, index_{static_cast<std::ptrdiff_t>(index)} {}

    Record operator*() const { return (*table_)[static_cast<std::size_t>(index_)]; }
    iterator& operator+=(std::ptrdiff_t steps) noexcept {
      index_ += steps;
      return *this;
    }
    std::ptrdiff_t operator-(iterator other) const noexcept { return index_ - other.index_; }

  private:
    const table* table_ = nullptr;
    std::ptrdiff_t index_ = 0;
  };

  table() = default;

  /// The reply to a Get, Set or Delete is a table of one.
  static result<table> from(message reply) {
    const result<std::size_t> stride = detail::stride_of(reply, Record::size);
    if (!stride) return stride.error();
    return table{std::move(reply), *stride};
  }

  /// The last record need not be padded out.
  [[nodiscard]] std::size_t size() const noexcept {
    return stride_ == 0 ? 0 : (reply_.data().size() + stride_ - Record::size) / stride_;
  }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] Record operator[](std::size_t index) const {
    return decode<Record>(reply_.data().subspan(index * stride_));
  }
  [[nodiscard]] iterator begin() const noexcept { return {this, 0}; }
  [[nodiscard]] iterator end() const noexcept { return {this, size()}; }
  [[nodiscard]] const message& reply() const noexcept { return reply_; }

private:
  table(message reply, std::size_t stride) noexcept : reply_{std::move(reply)}, stride_{stride} {}

  message reply_;
  std::size_t stride_ = 0;
};

struct client_options {
  /// Zero for the vendor's default port.
  guid port{};
  /// The queries in flight. The rest wait their turn, in order.
  std::uint32_t window = 16;
  /// Makes the client a trusted one. OpenSM's default is 1.
  std::uint64_t sm_key = 0;
  /// For each query. The default timeout is 1 s here.
  request_options requests{};
};

/// Asks whichever SM is in charge: queries that are waiting or in flight follow it when it moves. Copies share one
/// window, and queries go on when the last copy has gone.
///
/// Each operation completes with `void(result<...>)`, in which a refusal by the SA is an error. With no token it is
/// awaitable, and gives the value or throws `failure`. The blocking forms need a vendor without an executor.
class MADBIND_API client {
  using awaitable = madbind::detail::explaining_awaitable;

public:
  [[nodiscard]] static result<client> open(const vendor& ports, const client_options& options = {});
  /// From the port and queue pair of that bind.
  [[nodiscard]] static result<client> open(const bind_handle& beside, const client_options& options = {});

  /// Every record that fits the query. None is an empty table, and no error.
  template <record_kind Query, madbind::detail::result_token<table<record_of<Query>>> Token = awaitable>
  auto async_get_table(const Query& query, Token&& token = {}) const {
    return call<table<record_of<Query>>>(detail::query_for(method::get_table, query), std::forward<Token>(token));
  }
  /// The one record that fits.
  template <record_kind Query, madbind::detail::result_token<record_of<Query>> Token = awaitable>
  auto async_get(const Query& query, Token&& token = {}) const {
    return call<record_of<Query>>(detail::query_for(method::get, query), std::forward<Token>(token));
  }
  /// A set or a remove gives the record as the SA has, or had, it.
  template <record_kind Query, madbind::detail::result_token<record_of<Query>> Token = awaitable>
  auto async_set(const Query& query, Token&& token = {}) const {
    return call<record_of<Query>>({detail::request_for(method::set, query), {}}, std::forward<Token>(token));
  }
  template <record_kind Query, madbind::detail::result_token<record_of<Query>> Token = awaitable>
  auto async_remove(const Query& query, Token&& token = {}) const {
    return call<record_of<Query>>({detail::request_for(method::remove, query), {}}, std::forward<Token>(token));
  }
  /// GetMulti: the paths from each source to each destination that are `like` a query with no GID or LID. Throws
  /// std::out_of_range past 255 of either; OpenSM takes 11 in all.
  template <madbind::detail::result_token<table<path_record>> Token = awaitable>
  auto async_paths_between(std::span<const gid> sources, std::span<const gid> destinations, const path_query& like,
                           Token&& token = {}) const {
    return call<table<path_record>>({detail::multipath_request(sources, destinations, like), {}},
                                    std::forward<Token>(token));
  }
  /// Any other request of the SA's class.
  template <madbind::detail::result_token<message> Token = awaitable>
  auto async_request(message request, Token&& token = {}) const {
    return call<message>(std::pair{std::move(request), detail::record_filter{}}, std::forward<Token>(token));
  }

  template <record_kind Query>
  [[nodiscard]] result<table<record_of<Query>>> get_table(const Query& query) const {
    return blocking<table<record_of<Query>>>(bind(), [&](auto done) { async_get_table(query, std::move(done)); });
  }
  template <record_kind Query>
  [[nodiscard]] result<record_of<Query>> get(const Query& query) const {
    return blocking<record_of<Query>>(bind(), [&](auto done) { async_get(query, std::move(done)); });
  }
  template <record_kind Query>
  result<record_of<Query>> set(const Query& query) const {
    return blocking<record_of<Query>>(bind(), [&](auto done) { async_set(query, std::move(done)); });
  }
  template <record_kind Query>
  result<record_of<Query>> remove(const Query& query) const {
    return blocking<record_of<Query>>(bind(), [&](auto done) { async_remove(query, std::move(done)); });
  }
  [[nodiscard]] result<table<path_record>> paths_between(std::span<const gid> sources,
                                                         std::span<const gid> destinations,
                                                         const path_query& like) const {
    return blocking<table<path_record>>(
        bind(), [&](auto done) { async_paths_between(sources, destinations, like, std::move(done)); });
  }

  /// Sends a request at once, for a destructor that cannot wait: it is not repeated, and its answer is ignored.
  void send_and_forget(message request) const noexcept;

  /// For the port and the counters.
  [[nodiscard]] bind_handle& bind() const noexcept;

private:
  template <class Value>
  struct reply_as {
    result<Value> operator()(result<message> reply) const {
      if constexpr (std::is_same_v<Value, message>) {
        return reply;
      } else if constexpr (record_kind<Value>) {
        const auto one = reply ? table<Value>::from(std::move(*reply)) : reply.error();
        if (one && one->empty()) return error{refusal::no_records, "the SA's answer has no record"};
        return one ? result<Value>{(*one)[0]} : one.error();
      } else {
        if (!reply && reply.error().code() == refusal::no_records) return Value{};
        return reply ? Value::from(std::move(*reply)) : reply.error();
      }
    }
  };

  explicit client(std::shared_ptr<detail::client_state> state) noexcept : state_{std::move(state)} {}

  template <class Value, class Token>
  auto call(std::pair<message, detail::record_filter> query, Token&& token) const {
    const auto start = [state = state_, query = std::move(query)](madbind::detail::result_handler<message> done) {
      detail::start_query(*state, std::move(done), message{query.first}, query.second);
    };
    return madbind::detail::initiate<Value, reply_as<Value>>(bind().get_executor(), start, std::forward<Token>(token));
  }

  std::shared_ptr<detail::client_state> state_;
};

/// Where to send on that path from `port`. It has a GRH if the path leaves the subnet, or the link has no LIDs.
[[nodiscard]] MADBIND_API address address_on(const path_record& path, const port_info& port);

}  // namespace madbind::sa
