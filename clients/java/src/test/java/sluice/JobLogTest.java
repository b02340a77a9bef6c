package sluice;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CyclicBarrier;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

class JobLogTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();
  private static final Logger LOG = LoggerFactory.getLogger(JobLogTest.class);

  /** A Spring application that ran in this JVM has changed the levels. */
  @BeforeAll
  static void logInfo() {
    ((ch.qos.logback.classic.Logger) LOG).setLevel(ch.qos.logback.classic.Level.INFO);
  }

  private static List<String> lines(long id) throws Exception {
    try (var connection = CLUSTER.connect()) {
      return Jobs.logs(connection, id).stream()
          .map(line -> line.attempt() + " " + line.level() + " " + line.message().lines().findFirst().orElse(""))
          .toList();
    }
  }

  @Test
  void neighboursKeepTheirOwnLinesByAttemptWithWhatTheyThrew() throws Exception {
    var both = new CyclicBarrier(2);
    Handler greet =
        attempt -> {
          var name = attempt.input(String.class);
          if (attempt.number() == 1) {
            both.await();
            LOG.info("hello {}\0", name);
            LOG.debug("below the application's level");
            both.await();
            attempt.step("greet", Void.class, () -> {
              throw new IllegalStateException(name);
            });
          }
          CompletableFuture.runAsync(() -> attempt.logger().debug("{} from {}", name, "a pool")).join();
          attempt.emit(Map.of("to", name));
          return null;
        };
    try (var worker = CLUSTER.reach(Worker.named("greeter")).backoff("fixed", Duration.ZERO, Duration.ZERO).handle("greet", greet).start();
        var connection = CLUSTER.connect()) {
      var ids = Map.of("ann", CLUSTER.enqueue(NewJob.of("greet", "ann")), "bob", CLUSTER.enqueue(NewJob.of("greet", "bob")));
      for (var name : ids.keySet()) {
        long id = ids.get(name);
        CLUSTER.awaitFinal(id);
        assertEquals(
            List.of(
                "1 info hello " + name + "\ufffd",
                "1 error step \"greet\" failed: java.lang.IllegalStateException: " + name,
                "1 error java.lang.IllegalStateException: " + name,
                "2 debug " + name + " from a pool"),
            lines(id));
        var token = Jobs.token(connection, id, Duration.ofMinutes(1)).token();
        try (var stream = URI.create(CLUSTER.url() + "/v1/jobs/" + id + "/stream?token=" + token).toURL().openStream()) {
          var events = new String(stream.readAllBytes(), StandardCharsets.UTF_8);
          assertTrue(events.contains("\"" + name + "\""), events);
        }
      }
    }
  }

  @Test
  void anAttemptThatTimesOutKeepsItsLinesAndThoseOfItsCleanUp() throws Exception {
    Handler hang =
        attempt -> {
          try {
            LOG.info("waiting");
            Thread.sleep(600_000);
            return null;
          } finally {
            LOG.warn("cleaning up");
          }
        };
    var worker = CLUSTER.reach(Worker.named("hanger")).heartbeat(Duration.ofSeconds(3)).timeout(Duration.ofSeconds(1)).maxAttempts(1);
    try (var started = worker.handle("hang", hang).start()) {
      long id = CLUSTER.enqueue(NewJob.of("hang", null));
      Cluster.eventually(() -> lines(id).equals(List.of("1 info waiting", "1 warn cleaning up")));
    }
  }

  @Test
  void aLogThatNobodyTakesKeepsItsEndsAndCountsItsMiddle() {
    var log = new JobLog(() -> {});
    for (int i = 0; i < 5000; i++) {
      log.write(Level.INFO, "x".repeat(i == 0 ? 100_000 : 1000) + i, null);
    }
    var kept = new ArrayList<JobLog.Entry>();
    while (!log.isEmpty()) {
      kept.addAll(log.take());
    }
    assertTrue(kept.size() < 2100 && kept.get(0).message().length() < 8192);
    assertTrue(kept.get(0).message().endsWith("x0") && kept.get(kept.size() - 1).message().endsWith("x4999"));
    assertEquals(5000, kept.stream().mapToLong(entry -> Math.max(entry.dropped(), 1)).sum());
  }
}
