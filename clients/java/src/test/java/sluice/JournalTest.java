package sluice;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static sluice.Cluster.eventually;

import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class JournalTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();

  private final String name = "test-" + UUID.randomUUID();
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final AtomicInteger runs = new AtomicInteger();

  record Receipt(int total) {}

  @AfterEach
  void stopThreads() {
    threads.shutdownNow();
  }

  private Worker start(Handler handler) throws Exception {
    return CLUSTER.reach(Worker.named(name)).handle(name, handler).start();
  }

  private static void assertEndsWith(long id, String part) throws Exception {
    var reason = CLUSTER.awaitFinal(id).path("reason").asText();
    assertTrue(reason.contains(part), reason);
  }

  private static void awaitSuspension(long id) throws Exception {
    eventually(() -> CLUSTER.events(id).contains("suspended"));
  }

  @Test
  void aRepeatedSignalCountsOnceAndAWaitForAnyNamesIt() throws Exception {
    Handler handler =
        attempt -> {
          var first = attempt.waitForAny("decision", List.of("rejected", "approved"), String.class, Duration.ZERO);
          return List.of(first.name(), first.payload(), attempt.waitFor("rejected", String.class, Duration.ZERO));
        };
    var key = new Jobs.Key(name, "order 7");
    try (var worker = start(handler);
        var connection = CLUSTER.connect()) {
      long id = CLUSTER.enqueue(NewJob.of(name).key("order 7"));
      assertTrue(Jobs.signalByKey(connection, key, "rejected", "finance", "evt 1"));
      assertTrue(Jobs.signal(connection, id, "rejected", "finance", "evt 1"));
      awaitSuspension(id);
      assertTrue(Jobs.signalByKey(connection, key, "rejected", "legal", null));
      assertEquals("[\"rejected\",\"finance\",\"legal\"]", CLUSTER.awaitFinal(id).get("output").toString());
      assertFalse(Jobs.signalByKey(connection, key, "rejected", "sales", "evt 2"));
    }
  }

  @Test
  void eitherOfTwoWaitsWakesTheJob() throws Exception {
    Handler handler =
        attempt ->
            threads.invokeAny(
                List.<Callable<String>>of(
                    () -> attempt.waitFor("approved", String.class, Duration.ZERO),
                    () -> attempt.waitFor("rejected", String.class, Duration.ZERO)));
    try (var worker = start(handler);
        var connection = CLUSTER.connect()) {
      for (var signal : List.of("approved", "rejected")) {
        long id = CLUSTER.enqueue(NewJob.of(name));
        awaitSuspension(id);
        Jobs.signal(connection, id, signal, signal);
        assertEquals(signal, CLUSTER.awaitFinal(id).get("output").asText());
        assertEquals(1, Collections.frequency(CLUSTER.events(id), "suspended"));
      }
    }
  }

  @Test
  void aStepIsKeptBeforeAnotherBranchSleeps() throws Exception {
    var begun = new CountDownLatch(1);
    Callable<Integer> charge =
        () -> {
          begun.countDown();
          Thread.sleep(1500); // Longer than the lull after which an idle attempt ends.
          return runs.incrementAndGet();
        };
    Handler handler =
        attempt -> {
          var charged = threads.submit(() -> attempt.step("charge", Integer.class, charge));
          begun.await();
          attempt.sleep("nap", Duration.ofHours(1));
          return charged.get();
        };
    try (var worker = start(handler)) {
      long id = CLUSTER.enqueue(NewJob.of(name));
      awaitSuspension(id);
      assertEquals(List.of("1"), CLUSTER.column("select result from sluice.steps where job_id = ? and kind = 'step'", id));
      CLUSTER.column("select sluice.run_now(?)", id);
      assertEquals(1, CLUSTER.awaitFinal(id).get("output").asInt());
    }
  }

  @Test
  void keptStateThatDoesNotFitFaultsTheJobEvenIfItIsCaught() throws Exception {
    Handler handler =
        attempt -> {
          if (attempt.number() == 1) {
            attempt.step("charge", Object.class, () -> Map.of("sum", 1));
            throw OutcomeException.snooze(Duration.ZERO);
          }
          try {
            switch (attempt.input().asText()) {
              case "renamed" -> attempt.step("charge", Receipt.class, () -> new Receipt(1));
              case "sleep" -> attempt.sleep("charge", Duration.ZERO);
              default -> attempt.step("print", Object.class, Object::new);
            }
          } catch (RuntimeException e) {
            return attempt.step("ship", Integer.class, runs::incrementAndGet);
          }
          return null;
        };
    try (var worker = start(handler)) {
      CLUSTER.assertReason(CLUSTER.enqueue(NewJob.of(name, "renamed")), "failed", "step charge does not fit");
      CLUSTER.assertReason(CLUSTER.enqueue(NewJob.of(name, "sleep")), "failed", "charge is kept as a step, not a sleep");
      CLUSTER.assertReason(CLUSTER.enqueue(NewJob.of(name, "no JSON")), "failed", "step print cannot be sent");
      assertEquals(0, runs.get());
    }
  }

  @Test
  void aReplayRedoesOnlyWhatItIsAskedTo() throws Exception {
    Handler handler =
        attempt -> {
          int first = attempt.step("first", Integer.class, runs::incrementAndGet);
          throw OutcomeException.failed("got " + first + " and " + attempt.step("second", Integer.class, runs::incrementAndGet));
        };
    try (var worker = start(handler);
        var connection = CLUSTER.connect()) {
      long id = CLUSTER.enqueue(NewJob.of(name).runAt(Instant.parse("2099-01-01T00:00:00Z")));
      assertFalse(Jobs.replay(connection, id));
      assertTrue(Jobs.runNow(connection, id));
      assertEndsWith(id, "got 1 and 2");
      assertTrue(Jobs.replayFrom(connection, id, "second"));
      assertEndsWith(id, "got 1 and 3");
      assertTrue(Jobs.replay(connection, id));
      assertEndsWith(id, "got 1 and 3");
      assertTrue(Jobs.replayAfresh(connection, id));
      assertEndsWith(id, "got 4 and 5");
    }
  }

  @Test
  void aCancelUndoesAStepWhichAReplayRedoesOnlyAfterwards() throws Exception {
    var snoozed = new CountDownLatch(1);
    Handler handler =
        attempt -> {
          try {
            attempt.undo("charge", NewJob.of(name + " refund", 7));
          } catch (OutcomeException e) { // To catch it changes nothing.
            snoozed.countDown();
          }
          attempt.step("charge", Integer.class, runs::incrementAndGet);
          throw OutcomeException.failed("out of stock");
        };
    try (var worker = start(handler);
        var connection = CLUSTER.connect()) {
      long id = CLUSTER.enqueue(NewJob.of(name));
      assertEndsWith(id, "out of stock");
      assertTrue(Jobs.cancel(connection, id));
      var refunds = "select input from sluice.jobs where capability = ?";
      assertEquals(List.of("7"), CLUSTER.column(refunds, name + " refund"));
      assertTrue(Jobs.replayFrom(connection, id, "charge"));
      assertTrue(snoozed.await(1, TimeUnit.MINUTES));
      CLUSTER.column("select sluice.cancel(id) from sluice.jobs where capability = ?", name + " refund");
      assertEquals(1, runs.get());
      eventually(() -> Jobs.runNow(connection, id) || runs.get() == 2);
      assertEndsWith(id, "out of stock");
      assertEquals(2, runs.get());
    }
  }

  @Test
  void aJobHasItsOwnTimeoutWhichAStepRestarts() throws Exception {
    Handler handler =
        attempt -> {
          var first = attempt.deadline();
          attempt.step("log", String.class, () -> attempt.stepKey("log"));
          attempt.call("children", Map.of("name", "parts", "jobs", List.of(NewJob.of("part").detached())));
          return List.of(first.isAfter(attempt.runAt().plus(Duration.ofHours(1))), attempt.deadline().isAfter(first));
        };
    try (var worker = start(handler)) {
      long id = CLUSTER.enqueue(NewJob.of(name).timeout(Duration.ofHours(2)));
      assertEquals("[true,true]", CLUSTER.awaitFinal(id).get("output").toString());
    }
  }
}
