#include "policy/budget_terms.h"

#include <utility>

namespace stockade::policy {

std::string_view describe(Refusal refusal) {
  switch (refusal) {
    case Refusal::waited_too_long:
      return "the backend is busy, and the request waited too long";
    case Refusal::shed:
      return "the backend is overloaded";
    case Refusal::circuit_open:
      return "the backend is down";
    case Refusal::too_many_waiters:
      return "too many requests are waiting for the backend";
    case Refusal::withdrawn:
      return "the request was withdrawn";
    case Refusal::closed:
      return "the server is shutting down";
  }
  std::unreachable();
}

}  // namespace stockade::policy
