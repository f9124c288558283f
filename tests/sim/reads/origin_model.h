#pragma once

#include <fmt/core.h>

#include <array>
#include <string>
#include <vector>

#include "base/random.h"
#include "base/text.h"
#include "service/gateway/cache.h"

namespace stockade::sim {

// A backend whose every answer is on record, so that whoever is given one can be checked against it.
class OriginModel {
 public:
  // A `row` is what a SQL route gives: the key says it all. The others are HTTP, and may turn into each
  // other.
  enum class Audience { row, everybody, one_user, one_request };

  struct Resource {
    std::string key;
    Audience audience;
    uint64_t version = 0;
  };

  struct Answer {
    size_t resource;
    Audience audience;
    uint64_t version;
    size_t user;
    uint64_t request;
    base::Instant landed;
  };

  static constexpr size_t resource_count = 8;
  static constexpr size_t user_count = 3;  // User 0 has no credentials.

  explicit OriginModel(base::Random& random) {
    for (size_t index = 0; index < resource_count; ++index) {
      resources.push_back(
          {fmt::format("/{}/item", index), is_row(index) ? Audience::row : http_audience(random)});
    }
  }

  static bool is_row(size_t resource) { return resource % 2 == 0; }
  static Audience http_audience(base::Random& random) { return static_cast<Audience>(1 + random.below(3)); }

  static base::Headers headers_of(size_t user) {
    static constexpr std::array<base::Header, user_count> headers{
        {{"Accept", "*/*"}, {"Authorization", "ann"}, {"Cookie", "id=bob"}}};
    return {&headers[user], 1};
  }

  // Gives the answer's number.
  size_t read(size_t resource, size_t user, uint64_t request) {
    answers.push_back({resource, resources[resource].audience, resources[resource].version, user, request});
    return answers.size() - 1;
  }

  gateway::StoredRef response(size_t number, const policy::Freshness& freshness) const {
    static const auto for_all = std::make_shared<const wire::Variance>();
    static const auto by_user = std::make_shared<const wire::Variance>(wire::Variance{.credentials = true});
    const Answer& answer = answers[number];
    gateway::Stored stored{.body = std::make_shared<const std::string>(std::to_string(number)),
                           .freshness = freshness};
    if (answer.audience != Audience::row) {
      stored.variance = answer.audience == Audience::one_user ? by_user : for_all;
      stored.selector = stored.variance->selector(headers_of(answer.user));
    }
    return std::make_shared<const gateway::Stored>(std::move(stored));
  }

  const Answer& answer_in(const gateway::Stored& response) const {
    return answers[*base::parse_number<size_t>(*response.body)];
  }

  std::vector<Resource> resources;
  std::vector<Answer> answers;
};

}  // namespace stockade::sim
