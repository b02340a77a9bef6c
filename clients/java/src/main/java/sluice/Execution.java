package sluice;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** The life of one attempt: its handler and its result on one thread, and its heartbeats on another. */
final class Execution {
  private static final Logger LOG = LoggerFactory.getLogger(Execution.class);
  private static final Duration PROGRESS_EVERY = Duration.ofSeconds(1);
  private static final Duration TIME_TO_UNWIND = Duration.ofSeconds(1);
  private static final int LONGEST_CAUSE = 500;
  private static final int LONGEST_REASON = 4000;

  private final Link link;
  private final Handler handler;
  private final Duration interval;
  private final CountDownLatch finished = new CountDownLatch(1);
  /** The handler has ended, and only its result is left to send. */
  private volatile boolean concluded;
  private volatile Thread thread;

  Execution(Link link, Handler handler, Duration heartbeat) {
    this.link = link;
    this.handler = handler;
    this.interval = heartbeat.dividedBy(3);
  }

  /** Begins the work. whenDone runs once the handler has returned and its result is delivered or moot. */
  void start(Executor threads, Runnable whenDone) {
    try {
      threads.execute(this::keepAlive);
      threads.execute(
          () -> {
            try {
              thread = Thread.currentThread();
              work();
            } finally {
              finished.countDown();
              whenDone.run();
            }
          });
    } catch (VirtualMachineError e) { // The attempt goes silent, and so runs again.
      finished.countDown();
      whenDone.run();
      throw e;
    }
  }

  /** Tells whether its handler is one of the threads in System.exit, and so will never return. */
  boolean exits(Set<Thread> exiting) {
    return exiting.contains(thread);
  }

  /** Leaves the attempt to go silent, as in a crash. */
  void forsake() {
    LOG.error("job {} was running when System.exit was called, and counts as a crash", link.jobId());
    link.stop();
    try {
      link.lines.flush(TIME_TO_UNWIND);
    } catch (InterruptedException e) {
      LOG.debug("the worker is closing already");
    }
  }

  boolean isConcluded() {
    return concluded;
  }

  /** Stops the handler, and gives the attempt back to be run again at once. */
  void abandon() throws InterruptedException {
    if (concluded) {
      deliver();
      return;
    }
    link.stop();
    if (!finished.await(TIME_TO_UNWIND.toMillis(), TimeUnit.MILLISECONDS)) {
      LOG.warn("job {} has not stopped, and is handed back all the same", link.jobId());
    }
    link.handBack();
    link.lines.flush(TIME_TO_UNWIND);
  }

  /** Spends the time of a hand-back on the result, since a hand-back would repeat work that is done. */
  private void deliver() throws InterruptedException {
    try {
      finished.await();
    } catch (InterruptedException e) {
      LOG.warn("job {} has ended, but no node took its result: it may run again", link.jobId());
      link.stop();
      throw e;
    }
  }

  private void work() {
    var journal = new Journal(link);
    var result = conclude(journal);
    journal.branches.close();
    if (journal.failure.get() != null) {
      result = journal.failure.get().result();
    }
    try {
      if (!result.path("outcome").asText().equals("success")) {
        journal.branches.finish(); // The job may run again, and is not to repeat the steps of other branches.
      }
      concluded = true;
      link.flushProgress();
      try {
        link.call("result", link.withCosts(result), Link.PATIENCE);
      } catch (RefusedException | IllegalArgumentException e) {
        link.call("result", unsendable(e), Link.PATIENCE);
      }
    } catch (AttemptOverException | InterruptedException e) {
      LOG.debug("job {} has no use for its result", link.jobId());
    } finally {
      concluded = true;
      link.over = true;
    }
  }

  private ObjectNode conclude(Journal journal) {
    Object output;
    try (var capture = link.lines.log.capture()) {
      link.onStop(Thread.currentThread()::interrupt);
      output = handler.run(new Attempt(link, journal));
    } catch (Throwable e) {
      return logged(e, resultOf(e));
    } finally {
      link.onStop(null);
      Thread.interrupted();
    }
    if (link.completing) { // If the transaction has committed, the attempt is over and this changes nothing.
      return error("the transaction that was to complete the job did not commit");
    }
    try {
      return Json.object().put("outcome", "success").set("output", Json.tree(output));
    } catch (IllegalArgumentException | StackOverflowError e) {
      return unsendable(e);
    }
  }

  /** Puts the stack trace in the job's log, unless it only says how the attempt was stopped, or that it is to wait. */
  private ObjectNode logged(Throwable thrown, ObjectNode result) {
    boolean stopped = link.over && (thrown instanceof AttemptOverException || thrown instanceof InterruptedException);
    if (!stopped && Set.of("error", "failed").contains(result.path("outcome").asText())) {
      link.lines.log.write(Level.ERROR, "", thrown);
    }
    return result;
  }

  private ObjectNode resultOf(Throwable thrown) {
    var cause = thrown;
    while ((cause instanceof ExecutionException || cause instanceof CompletionException) && cause.getCause() != null) {
      cause = cause.getCause(); // Another thread of the handler's threw it.
    }
    if (cause instanceof OutcomeException outcome) {
      return outcome.result();
    }
    if (cause instanceof RefusedException) {
      return OutcomeException.failed(cause.getMessage()).result();
    }
    if (!link.over) {
      LOG.error("job {} threw", link.jobId(), thrown);
    }
    return error(describe(thrown));
  }

  private void keepAlive() {
    long tick = Math.min(interval.toNanos(), PROGRESS_EVERY.toNanos());
    var patience = interval.compareTo(PROGRESS_EVERY) > 0 ? interval : PROGRESS_EVERY;
    try {
      long last = System.nanoTime();
      while (finished.getCount() > 0) {
        try {
          if (!finished.await(tick, TimeUnit.NANOSECONDS)
              && (link.unsentProgress.get() != null || System.nanoTime() - last + tick > interval.toNanos())) {
            long now = System.nanoTime();
            link.beat(patience);
            last = now;
          }
        } catch (VirtualMachineError e) {
          Node.awaitMemory();
        }
      }
    } catch (AttemptOverException | InterruptedException e) {
      link.stop();
    }
  }

  private static ObjectNode error(String reason) {
    return Json.object().put("outcome", "error").put("reason", storable(reason));
  }

  private static ObjectNode unsendable(Throwable cause) {
    return OutcomeException.failed("the result cannot be sent: " + brief(cause)).result();
  }

  static String brief(Throwable cause) {
    return cut(cause.toString(), LONGEST_CAUSE);
  }

  /** Is the error and its root cause, and then as much of the stack trace as a node keeps. */
  static String describe(Throwable error) {
    var trace = new StringWriter();
    error.printStackTrace(new PrintWriter(trace));
    var lines = trace.toString().lines().toList();
    var causes = lines.stream().filter(line -> line.startsWith("Caused by: ")).toList();
    var root = causes.isEmpty() ? "" : cut(causes.get(causes.size() - 1), LONGEST_CAUSE) + "\n";
    var rest = String.join("\n", lines.subList(1, lines.size()));
    return cut(cut(lines.get(0), LONGEST_CAUSE) + "\n" + root + rest, LONGEST_REASON);
  }

  /** A node would refuse the whole result for one character that PostgreSQL cannot store. */
  static String storable(String reason) {
    return reason == null ? null : reason.replaceAll("[\\x00\\p{Cs}]", "\ufffd");
  }

  private static String cut(String text, int length) {
    return text.substring(0, Math.min(length, text.length()));
  }
}
