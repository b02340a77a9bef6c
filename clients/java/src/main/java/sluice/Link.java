package sluice;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicReference;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One attempt's side of the protocol, shared by its handler's thread and the thread that sends its heartbeats. */
final class Link {
  static final Duration PATIENCE = Duration.ofSeconds(30);
  private static final Duration TIME_TO_SEND_LINES = Duration.ofSeconds(5);
  private static final long GREATEST_COST = 1_000_000_000;
  private static final Logger LOG = LoggerFactory.getLogger(Link.class);

  final JsonNode claimed;
  final AtomicReference<JsonNode> unsentProgress = new AtomicReference<>();
  final LogSender lines;
  volatile boolean over;
  /** A transaction of the handler's has completed the job, and may have committed. */
  volatile boolean completing;

  private final Node node;
  private final Map<String, Long> used = new ConcurrentHashMap<>();
  private final AtomicReference<Instant> renewed = new AtomicReference<>(Instant.MIN);
  private Runnable stopper;
  private boolean stopped;

  Link(Node node, JsonNode claimed, Executor threads) {
    this.node = node;
    this.claimed = claimed;
    lines = new LogSender(node, this, threads);
  }

  long jobId() {
    return claimed.path("job_id").asLong();
  }

  String token() {
    return claimed.path("token").asText();
  }

  Instant deadline() {
    return later(Instant.parse(claimed.path("deadline").asText()), renewed.get());
  }

  private static Instant later(Instant a, Instant b) {
    return a.isAfter(b) ? a : b;
  }

  void use(String limit, long cost) {
    throwIfOver();
    if (cost < 0 || cost > GREATEST_COST) {
      throw new IllegalArgumentException("the cost under " + limit + " is " + cost + ": use 0 to " + GREATEST_COST);
    }
    used.merge(limit, cost, (sum, more) -> Math.min(sum + more, GREATEST_COST));
  }

  /** Adds the true costs to a request that ends the attempt. */
  ObjectNode withCosts(ObjectNode request) {
    used.forEach((limit, cost) -> Json.objectIn(request, "used").put(limit, cost));
    return request;
  }

  void throwIfOver() {
    if (over) {
      throw new AttemptOverException();
    }
  }

  JsonNode call(String route, JsonNode body, Duration patience) throws InterruptedException {
    if (route.equals("result") || route.equals("suspend")) {
      flushLines();
    }
    try {
      var answer = node.call(node.request("v1/attempt/" + route, token(), body, patience), this::throwIfOver);
      if (answer.path("state").asText().equals("suspended")) {
        over = true;
        throw new AttemptOverException();
      }
      if (answer.hasNonNull("deadline")) {
        renewed.accumulateAndGet(Instant.parse(answer.get("deadline").asText()), Link::later);
      }
      return answer;
    } catch (RefusedException e) {
      if (e.status() != 401 && e.status() != 409) {
        throw e;
      }
      over = true;
      throw new AttemptOverException();
    }
  }

  void beat(Duration patience) throws InterruptedException {
    var progress = unsentProgress.getAndSet(null);
    try {
      call("heartbeat", progress == null ? Json.object() : Json.object().set("progress", progress), patience);
    } catch (RefusedException e) {
      LOG.warn("job {}: its progress is dropped: {}", jobId(), e.getMessage());
      if (progress != null) {
        beat(patience);
      }
    }
  }

  void flushProgress() throws InterruptedException {
    if (unsentProgress.get() != null) {
      beat(PATIENCE);
    }
  }

  /** Gives the log a while to go ahead of what ends the attempt, but never the time that a result needs. */
  private void flushLines() throws InterruptedException {
    var spare = over ? TIME_TO_SEND_LINES : Duration.between(Instant.now(), deadline()).dividedBy(2);
    lines.flush(spare.compareTo(TIME_TO_SEND_LINES) < 0 ? spare : TIME_TO_SEND_LINES);
  }

  void handBack() throws InterruptedException {
    try {
      node.call(node.request("v1/attempt/hand-back", token(), Json.object(), PATIENCE), () -> {});
    } catch (RefusedException e) {
      LOG.debug("job {} is not handed back: {}", jobId(), e.getMessage());
    }
  }

  /** Says how to stop the handler, and does so at once if it has been told to stop already. */
  synchronized void onStop(Runnable action) {
    stopper = action;
    if (stopped) {
      runStopper();
    }
  }

  /** Ends the attempt here, and tells its handler once. */
  synchronized void stop() {
    over = true;
    if (!stopped && !completing) {
      stopped = true;
      runStopper();
    }
  }

  private void runStopper() {
    try {
      if (stopper != null) {
        stopper.run();
      }
    } catch (RuntimeException e) {
      LOG.warn("job {} could not be stopped", jobId(), e);
    }
  }
}
