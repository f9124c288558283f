#pragma once

#include <cstddef>

#include "net/loop.h"

namespace stockade::app {

// The loops that serve a server's clients. Where cores are few, the first is the background loop: on a thread
// of its own, it would wait for a core on the way to PostgreSQL and again on the way back.
class ServingLoops {
 public:
  ServingLoops(size_t count, size_t cores);
  // Each loop runs what has been posted to it before any is gone, as those tasks may post to the others.
  ~ServingLoops();
  ServingLoops(const ServingLoops&) = delete;
  ServingLoops& operator=(const ServingLoops&) = delete;

  const net::Loops& all() const { return loops_; }
  // Every send and delete waits for the storage thread, so a core is left for it.
  net::SomeLoops for_sqs() const { return std::span(loops_).subspan(loops_.size() > 1 ? 1 : 0); }
  // Never the background loop: a drain that is destroyed waits for threads that wait for that one.
  net::Loop& for_drains() const { return *loops_.back(); }

 private:
  const bool shares_first_;
  net::Loops loops_;
};

}  // namespace stockade::app
