package sluice;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Duration;
import java.util.HexFormat;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.slf4j.event.Level;

/** An attempt's steps, sleeps and waits: what earlier attempts have kept, and what this one adds. */
final class Journal {
  /** A branch that lost a race in an earlier attempt has this long to be interrupted, before it could win in this one. */
  private static final long HEAD_START_MILLIS = 100;
  /** How often a replayed job looks whether the step that it is to do again has been undone. */
  private static final Duration UNDO_POLL = Duration.ofSeconds(5);

  final Branches branches;
  /** Is the attempt's outcome, even if its handler has caught it. */
  final AtomicReference<OutcomeException> failure = new AtomicReference<>();

  private final Link link;
  private final JsonNode steps;
  private final Set<String> names = ConcurrentHashMap.newKeySet();

  /** Is made by the handler's thread. */
  Journal(Link link) {
    this.link = link;
    this.steps = link.claimed.path("steps");
    this.branches = new Branches(link);
  }

  OutcomeException fail(String reason) {
    failure.compareAndSet(null, OutcomeException.failed(reason));
    return failure.get();
  }

  /** Keeps a handler from building on kept state that did not fit. */
  void throwIfStopped() {
    link.throwIfOver();
    if (failure.get() != null) {
      throw failure.get();
    }
  }

  <T> T read(String what, JsonNode kept, Class<T> type) {
    return read(what, type, () -> Kept.read(kept, type));
  }

  <T> T readSent(String what, JsonNode sent, Class<T> type) {
    return read(what, type, () -> Kept.readSent(sent, type));
  }

  private <T> T read(String what, Class<T> type, Supplier<T> reader) {
    try {
      return reader.get();
    } catch (IllegalArgumentException e) {
      throw fail(what + " does not fit " + type.getName() + ": " + e.getMessage() + ": have the code read it as it is, and replay the job");
    }
  }

  String key(String name) {
    var source = link.claimed.path("job_key").asText() + ":" + link.claimed.path("redone").path(name).asInt() + ":" + name;
    try {
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(source.getBytes(UTF_8)), 0, 16);
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException(e);
    }
  }

  <T> T step(String name, Class<T> type, Callable<T> work) throws Exception {
    var what = "the result of step " + name;
    var kept = begin(name, "step");
    if (kept == null) {
      branches.enter();
      try {
        kept = keep(what, "steps", Json.object().put("name", name), "result", perform(name, work));
      } finally {
        branches.leave();
      }
    }
    return read(what, kept.get("result"), type);
  }

  private <T> T perform(String name, Callable<T> work) throws Exception {
    try (var capture = link.lines.log.capture()) { // A branch has a thread of its own.
      return work.call();
    } catch (Exception e) {
      if (!link.over && !(e instanceof InterruptedException)) {
        link.lines.log.write(Level.ERROR, "step \"" + name + "\" failed: " + Execution.brief(e), null);
      }
      throw e;
    }
  }

  void undo(String step, NewJob job) throws InterruptedException {
    throwIfStopped();
    var answer = keep("the undo of step " + step, "undo", Json.object().put("name", step), "job", job.fields);
    if (!answer.path("recorded").asBoolean()) {
      failure.compareAndSet(null, OutcomeException.snooze(UNDO_POLL));
      throw failure.get();
    }
  }

  void checkpoint(Object value) throws InterruptedException {
    throwIfStopped();
    keep("the checkpoint", "heartbeat", Json.object(), "checkpoint", value);
  }

  /** Returns how a sleep or wait has ended, in this attempt or before it, as a node answers that. */
  JsonNode end(String route, String kind, String name, ObjectNode body) throws InterruptedException {
    var kept = begin(name, kind);
    if (kept != null) {
      return Json.object()
          .put("state", kept.path("timed_out").asBoolean() ? "timed_out" : "done")
          .put("signal", kept.path("signal").asText(name))
          .set("payload", kept.get("result"));
    }
    if (!steps.isEmpty() && branches.areSeveral()) {
      Thread.sleep(HEAD_START_MILLIS);
    }
    return await(route, body.put("name", name));
  }

  /** Returns the answer to a sleep, wait or join that has ended. Otherwise the attempt ends, with its branches. */
  JsonNode await(String route, ObjectNode body) throws InterruptedException {
    var answer = call(route, body.put("suspend", false));
    if (!answer.path("state").asText().equals("waiting")) {
      return answer;
    }
    var awaited = branches.awaitLull(body.path("name").asText());
    link.flushProgress();
    link.call("suspend", link.withCosts(Json.object()).set("names", Json.tree(awaited)), Link.PATIENCE);
    throw new AttemptOverException();
  }

  JsonNode call(String route, JsonNode body) throws InterruptedException {
    branches.enter();
    try {
      return link.call(route, body, Link.PATIENCE);
    } finally {
      branches.leave();
    }
  }

  /** Takes a name, and returns what an earlier attempt has finished under it, or null. */
  JsonNode begin(String name, String kind) {
    throwIfStopped();
    branches.noteCaller();
    if (!names.add(name)) { // A repeat would get the first one's result without a word.
      throw OutcomeException.failed("the name " + name + " is used twice: give each step, sleep, wait and group a name of its own");
    }
    var kept = steps.get(name);
    if (kept != null && !kept.path("kind").asText().equals(kind)) {
      throw fail(name + " is kept as " + describe(kept.path("kind").asText()) + ", not " + describe(kind) + ": use another name");
    }
    return kept;
  }

  /** A value that cannot be sent never will be, so to retry would only repeat the work. */
  private JsonNode keep(String what, String route, ObjectNode body, String field, Object value) throws InterruptedException {
    try {
      return call(route, body.set(field, Json.tree(value)));
    } catch (IllegalArgumentException | StackOverflowError | RefusedException e) {
      throw fail(what + " cannot be sent: " + Execution.brief(e));
    }
  }

  private static String describe(String kind) {
    return switch (kind) {
      case "signal" -> "a wait";
      case "children" -> "a group of children";
      default -> "a " + kind;
    };
  }
}
