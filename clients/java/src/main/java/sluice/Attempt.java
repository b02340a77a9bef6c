package sluice;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeoutException;
import org.slf4j.Logger;

/**
 * One try at a job. Once it is over, its handler's thread is interrupted, and every method that writes throws {@link
 * AttemptOverException}.
 */
public final class Attempt {
  private static final Set<String> WAITS = Set.of("sleep", "wait", "join");

  private final Link link;
  private final JsonNode claimed;
  private final Journal journal;

  Attempt(Link link, Journal journal) {
    this.journal = journal;
    this.link = link;
    this.claimed = link.claimed;
  }

  public JsonNode input() {
    return claimed.path("input");
  }

  /** Returns the input as a type of yours. If it does not fit, the attempt is Failed. */
  public <T> T input(Class<T> type) {
    try {
      return Json.value(input(), type);
    } catch (IllegalArgumentException e) {
      throw OutcomeException.failed("the input is not a " + type.getName() + ": " + e.getMessage());
    }
  }

  public long jobId() {
    return link.jobId();
  }

  public String capability() {
    return claimed.path("capability").asText();
  }

  public String tenant() {
    return claimed.path("tenant").asText();
  }

  /** Counts the job's attempts on all workers, from 1. */
  public int number() {
    return claimed.path("attempt").asInt();
  }

  /** Is the same for the job's whole life: the key to give a payment provider. */
  public String jobKey() {
    return claimed.path("job_key").asText();
  }

  /** Is the same for each of this worker's attempts at the job. */
  public String idempotencyKey() {
    return claimed.path("idempotency_key").asText();
  }

  /** Is the schedule's slot, or else the job's earliest start. */
  public Instant runAt() {
    return Instant.parse(claimed.path("run_at").asText());
  }

  /** Is when the attempt expires. Each new step or checkpoint puts it off. */
  public Instant deadline() {
    return link.deadline();
  }

  public Optional<String> schedule() {
    return Optional.ofNullable(claimed.path("schedule").textValue());
  }

  public Optional<String> traceparent() {
    return Optional.ofNullable(claimed.path("traceparent").textValue());
  }

  public Optional<String> tracestate() {
    return Optional.ofNullable(claimed.path("tracestate").textValue());
  }

  /** Has the id, capability and output of each job that this one came after. */
  public Iterable<JsonNode> parents() {
    return claimed.path("parents");
  }

  /** Tells whether the attempt is known to be over, so that its work should stop. */
  public boolean isOver() {
    return link.over;
  }

  /** Has action stop the work once the attempt is over, in place of an interrupt. It must not block. */
  public void onStop(Runnable action) {
    link.onStop(action);
  }

  /** Shows progress, with a message that may be null. It never waits, and is sent about once a second. */
  public void progress(long done, long total, String message) {
    link.throwIfOver();
    var progress = Json.object().put("done", done).put("total", total);
    link.unsentProgress.set(message == null ? progress : progress.put("message", message));
  }

  /** Sends a message to whoever watches the job, and returns once it is stored. */
  public void emit(Object data) throws InterruptedException {
    journal.throwIfStopped();
    journal.call("emit", Json.object().put("key", UUID.randomUUID().toString()).set("data", Json.tree(data)));
  }

  /** Returns a logger that writes to the job's log alone: at any level, from any thread, and with any provider of SLF4J. */
  public Logger logger() {
    return JobLogger.of(link.lines.log);
  }

  /** Reports the true cost under one of the job's limits, in place of the estimate. An attempt's calls add up. */
  public void used(String limit, long cost) {
    link.use(limit, cost);
  }

  /** Stores where to resume. */
  public void checkpoint(Object value) throws InterruptedException {
    journal.checkpoint(value);
  }

  /** Returns the checkpoint that an earlier attempt stored. If it does not fit the type, the attempt is Failed. */
  public <T> Optional<T> lastCheckpoint(Class<T> type) {
    return Optional.ofNullable(journal.read("the checkpoint", claimed.get("checkpoint"), type));
  }

  /** Returns the kept result, or calls work and keeps its result. If that does not fit the type, the attempt is Failed. */
  public <T> T step(String name, Class<T> type, Callable<T> work) throws Exception {
    return journal.step(name, type, work);
  }

  /**
   * Names the job that undoes a step, which is enqueued if and only if this job is cancelled. Call it before the step and outside
   * any other, and have that job do nothing if it finds nothing to undo. After a replay it snoozes until the undoing has ended.
   */
  public void undo(String step, NewJob job) throws InterruptedException {
    journal.undo(step, job);
  }

  /** Is the key to give a provider in a step. It changes only when a replay asks for that step to be redone. */
  public String stepKey(String name) {
    return journal.key(name);
  }

  /** Returns once the span has passed. Until then it ends the attempt, and the job holds no slot. */
  public void sleep(String name, Duration span) throws InterruptedException {
    journal.end("sleep", "sleep", name, Json.object().put("duration", Json.duration(span)));
  }

  /** Returns once the time has come, as {@link #sleep} does. */
  public void sleepUntil(String name, Instant time) throws InterruptedException {
    journal.end("sleep", "sleep", name, Json.object().put("until", time.toString()));
  }

  /** Returns a signal's payload. Until it comes it ends the attempt, as {@link #sleep} does. A timeout of zero is none. */
  public <T> T waitFor(String signal, Class<T> type, Duration timeout) throws InterruptedException, TimeoutException {
    return waitFor(signal, signal, type, timeout);
  }

  /** Does the same under a name of its own, to wait for one signal many times. */
  public <T> T waitFor(String name, String signal, Class<T> type, Duration timeout)
      throws InterruptedException, TimeoutException {
    return waitForAny(name, List.of(signal), type, timeout).payload();
  }

  /** Does the same for the oldest of several signals, and says which it was. The others stay for later waits. */
  public <T> Signal<T> waitForAny(String name, Collection<String> signals, Class<T> type, Duration timeout)
      throws InterruptedException, TimeoutException {
    var awaited = new TreeSet<>(signals);
    ObjectNode wait = Json.object().set("signals", Json.tree(awaited));
    var answer = journal.end("wait", "signal", name, timeout.isZero() ? wait : wait.put("timeout", Json.duration(timeout)));
    if (answer.path("state").asText().equals("timed_out")) {
      throw new TimeoutException("the signal " + String.join(" or ", awaited) + " did not come in time");
    }
    var signal = answer.path("signal").asText();
    if (!awaited.contains(signal)) {
      throw journal.fail("the wait " + name + " took the signal " + signal + ", and is not for it: use another name");
    }
    return new Signal<>(signal, journal.readSent("the payload of the signal " + signal, answer.get("payload"), type));
  }

  /** Enqueues a group of children, once, and returns their ids. Give it the same jobs in every attempt. */
  public List<Long> spawn(String name, List<NewJob> jobs) throws InterruptedException {
    return new Children(journal, name).spawn(jobs);
  }

  /** Returns once all of a group are final, however they ended. It waits as {@link #sleep} does. A timeout of zero is none. */
  public void join(String name, Duration timeout) throws InterruptedException, TimeoutException {
    journal.throwIfStopped();
    var join = Json.object().put("name", name);
    var answer = journal.await("join", timeout.isZero() ? join : join.put("timeout", Json.duration(timeout)));
    if (answer.path("state").asText().equals("timed_out")) {
      throw new TimeoutException("the children " + name + " did not end in time");
    }
  }

  /** Reads a group in order, a page at a time. If an output does not fit the type, the attempt is Failed. */
  public <T> Iterable<Result<T>> children(String name, Class<T> type) {
    return () -> new Children(journal, name).results(type);
  }

  /** Has the job succeed if and only if the connection's transaction commits. */
  public void complete(Connection connection, Object output) throws SQLException {
    journal.throwIfStopped();
    try (var statement = connection.prepareStatement("select sluice.complete(?, ?::jsonb, used => ?::jsonb -> 'used')")) {
      statement.setString(1, link.token());
      statement.setString(2, Json.text(output));
      statement.setString(3, Json.text(link.withCosts(Json.object())));
      link.completing = true;
      statement.execute();
    }
  }

  /** Posts body to a route below /v1/attempt/, or gets the route if body is null. */
  public JsonNode call(String route, Object body) throws InterruptedException {
    journal.throwIfStopped();
    var request = body == null ? null : Json.tree(body);
    if (WAITS.contains(route) && request instanceof ObjectNode wait && wait.has("name") && !wait.has("suspend")) {
      return journal.await(route, wait);
    }
    return journal.call(route, request);
  }
}
