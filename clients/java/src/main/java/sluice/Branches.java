package sluice;

import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/** The threads of one attempt. The job sleeps or waits only once none of them has anything else to do. */
final class Branches {
  // Nothing shows what a thread is blocked on. So one that makes no call for this long is taken to await the others.
  private static final Duration LULL_ALONE = Duration.ofMillis(50);
  private static final Duration LULL_AMONG_BRANCHES = Duration.ofSeconds(1);

  private final Link link;
  /** How deep each thread is in steps and calls. */
  private final Map<Thread, Integer> underWay = new HashMap<>();

  private final Map<Thread, String> waiting = new HashMap<>();
  private final Thread handler = Thread.currentThread();
  private boolean several;
  private boolean closed;
  private long movedAt = System.nanoTime();

  /** Is made by the handler's thread. */
  Branches(Link link) {
    this.link = link;
  }

  synchronized void noteCaller() {
    several |= !Thread.currentThread().equals(handler);
    movedAt = System.nanoTime();
  }

  synchronized boolean areSeveral() {
    return several;
  }

  /** Keeps the attempt from ending until {@link #leave}. Once it is ending, only what is under way may go on. */
  synchronized void enter() {
    if (closed && !underWay.containsKey(Thread.currentThread())) {
      throw new AttemptOverException();
    }
    underWay.merge(Thread.currentThread(), 1, Integer::sum);
    noteCaller();
  }

  synchronized void leave() {
    underWay.computeIfPresent(Thread.currentThread(), (thread, depth) -> depth == 1 ? null : depth - 1);
    noteCaller();
  }

  /**
   * Waits until no branch has anything else to do. The first to see that gets the names to suspend the job at, and the
   * others get {@link AttemptOverException} once it has. A wait that is interrupted before then does not wake the job.
   */
  synchronized Set<String> awaitLull(String name) throws InterruptedException {
    waiting.put(Thread.currentThread(), name);
    try {
      while (closed || isBusy() || System.nanoTime() - movedAt < (several ? LULL_AMONG_BRANCHES : LULL_ALONE).toNanos()) {
        link.throwIfOver();
        wait(LULL_ALONE.toMillis());
      }
      closed = true;
      return new HashSet<>(waiting.values());
    } finally {
      waiting.remove(Thread.currentThread());
    }
  }

  /** Lets no branch begin anything more. */
  synchronized void close() {
    closed = true;
  }

  /** Returns once the steps that are under way have been kept. */
  synchronized void finish() throws InterruptedException {
    while (isBusy() && !link.over) {
      wait(LULL_ALONE.toMillis());
    }
  }

  /** A step that waits cannot finish before its wait. */
  private boolean isBusy() {
    return !waiting.keySet().containsAll(underWay.keySet());
  }
}
