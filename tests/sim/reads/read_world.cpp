#include "sim/reads/read_world.h"

#include <deque>
#include <map>

#include "base/hash_secret.h"
#include "policy/scheduler.h"
#include "sim/reads/origin_model.h"

namespace stockade::sim {
namespace {

using Audience = OriginModel::Audience;
using base::Duration;
using base::Instant;
using gateway::Landing;
using policy::Outcome;
using policy::Refusal;
using FoundKind = gateway::Cache::Found::Kind;

class ReadWorld {
 public:
  ReadWorld(uint64_t seed, ReadBug bug) : random_(seed), bug_(bug) {
    settings_ = {.max_concurrency = 1 + random_.below(6),
                 .max_wait = pick<Duration>({0ms, 50ms, 500ms, 3s}),
                 .max_waiters = pick<size_t>({4, 1000, 1000}),
                 .rate = pick<double>({0, 0, 0, 40}),
                 .burst = 3};
    scheduler_.configure(settings_);
    lifetime_ = {pick<Duration>({0ms, 30ms, 1s}), pick<Duration>({0ms, 200ms}), pick<Duration>({0ms, 5s})};
    capacity_ = pick<size_t>({0, 3000, 1'000'000});
    cache_.set_capacity(bug == ReadBug::cache_unbounded ? SIZE_MAX : capacity_);
    lanes_[0].batching = pick<policy::Batching>({{1}, {4}, {4, true}});
    collapse_ = random_.below(4) != 0;
  }

  ReadRun run() {
    for (; step_ < 400 && run_.broken.empty(); ++step_) {
      act();
      settle();
    }
    health_ = Health::quick;
    for (int round = 0; round < 200 && (scheduler_.waiting() > 0 || !running_.empty()); ++round)
      advance(500ms);
    for (const Client& client : clients_) expect(client.answered, "every request is answered");
    expect(scheduler_.in_use() == 0, "every permit comes back");
    run_.evictions = cache_.usage().evictions;
    return run_;
  }

 private:
  enum class Health { quick, slow, failing, timing_out, down };

  struct Client {
    size_t resource;
    size_t user;
    uint64_t number;
    uint64_t least_version;  // What had been written and purged when it arrived.
    int joins = 0;
    gateway::StoredRef stale;
    bool answered = false;
  };

  struct Fetch : policy::Waiting {
    gateway::FlightRef flight;
    Client* leader;  // Answered already, if this is a refresh.
    std::vector<Client*> joiners;
    std::optional<uint64_t> joinable_at_version;
    size_t answer = 0;
  };

  struct Running {
    policy::Lane* lane;
    policy::Operation operation;
    std::vector<Fetch*> fetches;
  };

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(choices.size())];
  }

  void expect(bool holds, std::string_view promise) {
    if (!holds && run_.broken.empty()) run_.broken = fmt::format("step {}: {}", step_, promise);
  }

  void act() {
    const uint64_t roll = random_.below(200);
    const size_t resource = random_.below(OriginModel::resource_count);
    if (roll < 110) {
      for (uint64_t herd = roll < 10 ? 8 : 1; herd > 0; --herd) arrive(resource);
    } else if (roll < 180) {
      advance(roll == 110 ? random_.between(1s, 1min) : random_.between(0ms, 60ms));
    } else if (roll < 190) {
      write(resource);
    } else if (roll < 194) {
      health_ = pick(
          {Health::quick, Health::slow, Health::slow, Health::failing, Health::timing_out, Health::down});
    } else if (roll < 196) {
      if (!OriginModel::is_row(resource))
        origin_.resources[resource].audience = OriginModel::http_audience(random_);
    } else if (roll < 199) {
      withdraw_one();
    } else {
      settings_.max_concurrency = 1 + random_.below(6);
      scheduler_.configure(settings_);
    }
  }

  void arrive(size_t resource) {
    look_up(clients_.emplace_back(Client{resource, random_.below(OriginModel::user_count), clients_.size(),
                                         origin_.resources[resource].version}));
  }

  void write(size_t index) {
    OriginModel::Resource& resource = origin_.resources[index];
    ++resource.version;
    if (bug_ == ReadBug::write_purges_nothing) return;
    const gateway::Cache::Match match{.label = resource.key.substr(0, 3), .is_prefix = true};
    const gateway::Cache::Match exact{.label = resource.key};
    cache_.purge({random_.below(2) == 0 ? &match : &exact, 1});
  }

  // As when its clients have hung up, or are thought to have.
  void withdraw_one() {
    if (flying_.empty()) return;
    Fetch& fetch = *std::next(flying_.begin(), static_cast<ptrdiff_t>(random_.below(flying_.size())))->second;
    if (!fetch.is_linked()) return;
    scheduler_.withdraw(fetch, now_);
    if (!fetch.leader->answered) reply(*fetch.leader, nullptr);
    land(fetch, {.kind = Landing::Kind::moot});
  }

  void look_up(Client& client) {
    const std::string& key = origin_.resources[client.resource].key;
    auto found =
        cache_.look_up({.key = key,
                        .headers = OriginModel::headers_of(client.user),
                        .label = [&] { return key; },
                        .may_join = collapse_ && client.joins < 3 && bug_ != ReadBug::joiner_fetches_too,
                        .now = now_});
    client.stale = found.stored;
    if (found.kind == FoundKind::held) return fail(client);
    if (found.kind == FoundKind::joined) {
      ++run_.joins;
      return flying_.at(found.flight->number)->joiners.push_back(&client);
    }
    if (found.kind == FoundKind::hit) {
      ++run_.hits;
      const Duration age = now_ - origin_.answer_in(*found.stored).landed;
      expect(age <= lifetime_.fresh + lifetime_.stale_while_revalidate,
             "nothing is served past its lifetime");
      reply(client, found.stored);
    }
    if (found.flight) depart(client, std::move(found));
  }

  void depart(Client& leader, gateway::Cache::Found found) {
    Fetch& fetch = fetches_.emplace_back();
    fetch.flight = std::move(found.flight);
    fetch.leader = &leader;
    if (OriginModel::is_row(leader.resource) && collapse_ && leader.joins < 3) {
      fetch.joinable_at_version = origin_.resources[leader.resource].version;
      for (const auto& [number, other] : flying_) {
        expect(other->leader->resource != leader.resource ||
                   other->joinable_at_version != fetch.joinable_at_version,
               "joining is free: one fetch a key");
      }
    }
    flying_[fetch.flight->number] = &fetch;
    const auto priority = found.kind == FoundKind::hit ? policy::Priority::refresh : policy::Priority::live;
    fetch.since = now_;
    if (const auto refusal = scheduler_.enqueue(lanes_[leader.resource % 2], fetch, priority, now_))
      refuse(fetch, *refusal);
  }

  void refuse(Fetch& fetch, Refusal refusal) {
    expect(refusal != Refusal::waited_too_long || now_ - fetch.since >= settings_.max_wait,
           "a request waits before it expires");
    expect(refusal != Refusal::circuit_open || was_down_, "only a backend that is down opens the circuit");
    expect(refusal != Refusal::too_many_waiters || scheduler_.waiting() == settings_.max_waiters,
           "waiters are refused only at their bound");
    run_.sheds += refusal == Refusal::shed ? 1 : 0;
    run_.circuit_refusals += refusal == Refusal::circuit_open ? 1 : 0;
    land_failure(fetch, 0ms);
  }

  void advance(Duration by) {
    now_ += by;
    while (!running_.empty() && running_.begin()->first <= now_)
      finish(running_.extract(running_.begin()).mapped());
    if (bug_ != ReadBug::waiters_never_expire) {
      for (const auto& [waiting, refusal] : scheduler_.tick(now_))
        refuse(static_cast<Fetch&>(*waiting), refusal);
    }
    for (const auto& [number, fetch] : flying_) {
      expect(!fetch->is_linked() || now_ - fetch->since <= settings_.max_wait,
             "no request waits past max_wait");
    }
    settle();
  }

  void settle() {
    std::vector<policy::Waiting*> granted;
    while (const auto operation = scheduler_.grant_next(now_, granted))
      start(*operation, std::exchange(granted, {}));
    expect(scheduler_.waiting() <= settings_.max_waiters, "waiters are bounded");
    expect(cache_.usage().bytes <= capacity_, "the cache is bounded");
    expect(scheduler_.waiting() == 0 || scheduler_.in_use() > 0 || scheduler_.circuit_open() ||
               scheduler_.rate_limited(),
           "nobody waits for an idle backend");
  }

  void start(policy::Operation operation, const std::vector<policy::Waiting*>& granted) {
    operation.latency = health_ == Health::slow         ? random_.between(200ms, 600ms)
                        : health_ == Health::timing_out ? 1s
                                                        : random_.between(1ms, 20ms);
    operation.outcome = std::array{Outcome::ok, Outcome::ok, Outcome::overload, Outcome::timeout,
                                   Outcome::unreachable}[std::to_underlying(health_)];
    was_down_ |= health_ == Health::down;
    run_.batches += granted.size() > 1 ? 1 : 0;

    // A backend goes on with what has timed out, until it is cancelled.
    const Instant backend_done = now_ + operation.latency + (health_ == Health::timing_out ? 300ms : 0ms);
    std::erase_if(backend_busy_until_, [&](Instant until) { return until <= now_; });
    backend_busy_until_.push_back(backend_done);
    expect(backend_busy_until_.size() <= settings_.max_concurrency, "the budget holds");
    expect(settings_.rate == 0 ||
               ++operations_ <= settings_.burst + settings_.rate * base::to_seconds(now_ - opening) + 1e-6,
           "the rate holds");
    expect(
        !scheduler_.circuit_open() ||
            (operation.probe &&
             std::ranges::none_of(running_, [](const auto& other) { return other.second.operation.probe; })),
        "a backend that is down gets one probe at a time");

    Running running{granted.front()->lane, operation, {}};
    for (policy::Waiting* waiting : granted) {
      Fetch& fetch = *running.fetches.emplace_back(static_cast<Fetch*>(waiting));
      fetch.answer = origin_.read(fetch.leader->resource, fetch.leader->user, fetch.leader->number);
    }
    running_.emplace(bug_ == ReadBug::permit_returned_at_timeout ? now_ + operation.latency : backend_done,
                     std::move(running));
  }

  void finish(const Running& running) {
    scheduler_.end(*running.lane, running.operation, now_, random_);
    for (Fetch* fetch : running.fetches) {
      if (running.operation.outcome != Outcome::ok) {
        land_failure(*fetch, random_.between(0ms, 100ms));
        continue;
      }
      origin_.answers[fetch->answer].landed = now_;
      const auto response =
          origin_.response(fetch->answer, {lifetime_, running.operation.latency, now_, random_});
      if (!fetch->leader->answered) reply(*fetch->leader, response);
      if (origin_.answers[fetch->answer].audience == Audience::one_request &&
          bug_ != ReadBug::private_answer_shared) {
        land(*fetch, {.kind = Landing::Kind::unshareable, .waiters_go_alone = true});
      } else {
        land(*fetch, {.kind = Landing::Kind::shared, .response = response, .keep = lifetime_.fresh > 0s});
      }
    }
  }

  void land_failure(Fetch& fetch, Duration hold) {
    static const gateway::FailureRef failure = gateway::Failure::make(503, "unavailable");
    if (!fetch.leader->answered) fail(*fetch.leader);
    if (bug_ == ReadBug::failure_not_passed_on) fetch.joiners.clear();
    land(fetch, {.kind = Landing::Kind::failed, .failure = failure, .hold = hold});
  }

  void land(Fetch& fetch, Landing landing) {
    flying_.erase(fetch.flight->number);
    const bool has_waiters = !cache_.land(*fetch.flight, landing, now_).empty();
    expect(has_waiters || fetch.joiners.empty(), "a landing wakes its waiters");
    for (Client* joiner : fetch.joiners) {
      if (landing.kind == Landing::Kind::failed) {
        fail(*joiner);
      } else if (landing.kind == Landing::Kind::shared &&
                 (landing.response->fits(OriginModel::headers_of(joiner->user)) ||
                  bug_ == ReadBug::joiner_given_any_variant)) {
        reply(*joiner, landing.response);
      } else {
        joiner->joins = landing.waiters_go_alone ? 3 : joiner->joins + 1;
        look_up(*joiner);
      }
    }
  }

  void fail(Client& client) {
    const bool stands_in = client.stale && client.stale->freshness.usable_on_error(now_);
    run_.stale_answers += stands_in ? 1 : 0;
    reply(client, stands_in ? client.stale : nullptr);
  }

  // Null is an error.
  void reply(Client& client, const gateway::StoredRef& response) {
    expect(!std::exchange(client.answered, true), "no request is answered twice");
    run_.trace = base::Random(run_.trace ^ client.number).next();
    if (!response) return;
    const OriginModel::Answer& answer = origin_.answer_in(*response);
    run_.trace += answer.request;
    expect(answer.resource == client.resource, "an answer is for the key that was asked for");
    expect(answer.version >= client.least_version, "a read sees the writes before it");
    expect(answer.audience != Audience::one_user || answer.user == client.user,
           "nothing private is shared: a user's");
    expect(answer.audience != Audience::one_request || answer.request == client.number,
           "nothing private is shared: a request's");
  }

  static constexpr Instant opening{1h};

  base::Random random_;
  const ReadBug bug_;
  ReadRun run_;
  int step_ = 0;
  Instant now_ = opening;

  OriginModel origin_{random_};
  Health health_ = Health::quick;
  bool was_down_ = false;
  std::vector<Instant> backend_busy_until_;
  double operations_ = 0;

  policy::BudgetSettings settings_;
  policy::Lifetime lifetime_;
  size_t capacity_ = 0;
  bool collapse_ = true;

  // Each of these links into those above it, and is destroyed first.
  gateway::Cache cache_;
  std::deque<Client> clients_;
  std::deque<Fetch> fetches_;
  std::map<uint64_t, Fetch*> flying_;  // By flight number.
  std::multimap<Instant, Running> running_;
  std::array<policy::Lane, 2> lanes_;
  policy::Scheduler scheduler_{{}};
};

}  // namespace

ReadRun simulate_reads(uint64_t seed, ReadBug bug) {
  const std::string usual_secret = base::text_hash_secret();
  base::Random random(~seed);
  for (char& byte : base::text_hash_secret()) byte = static_cast<char>(random.next());
  ReadRun run = ReadWorld(seed, bug).run();
  base::text_hash_secret() = usual_secret;
  return run;
}

}  // namespace stockade::sim
