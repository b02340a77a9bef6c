package sluice;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class LimitsTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();

  @Test
  void aJobReportsItsTrueCostAndPausesOnlyItsOwnKey() throws Exception {
    Handler ask =
        attempt -> {
          if (attempt.input(String.class).equals("throttled")) {
            throw OutcomeException.pauseLimit("slow down", "llm", Duration.ofHours(1));
          }
          attempt.used("llm", 10);
          attempt.used("llm", 20);
          if (attempt.input(String.class).equals("sleeps")) {
            attempt.sleep("nap", Duration.ofHours(1));
          } else if (attempt.input(String.class).equals("completes")) {
            try (var own = CLUSTER.connect()) {
              attempt.complete(own, null);
            }
          }
          return null;
        };
    try (var worker = CLUSTER.reach(Worker.named("asker")).handle("ask", ask).start();
        var connection = CLUSTER.connect()) {
      Limits.set(connection, "llm", null, 0, "100/h");
      CLUSTER.enqueue(NewJob.of("ask", "throttled").limit("llm", "throttled"));
      Cluster.eventually(() -> Limits.list(connection, "llm", "throttled", 1).stream().anyMatch(key -> key.pausedUntil() != null));
      for (var ending : List.of("returns", "sleeps", "completes")) {
        CLUSTER.enqueue(NewJob.of("ask", ending).limit("llm", "sound", 5));
      }
      Cluster.eventually(() -> CLUSTER.column("select spent from sluice.limits where name = 'llm' and key = 'sound'").equals(List.of("90")));
    }
  }

  @Test
  void aKeyIsSetPausedResumedAndRemoved() throws Exception {
    var later = Instant.parse("2099-01-02T03:04:05Z");
    try (var connection = CLUSTER.connect()) {
      Limits.set(connection, "host", "a", 2, "5/m");
      Limits.pause(connection, "host", "a", later);
      assertEquals(List.of(new Limits.Usage("host", "a", 2, 5, Duration.ofMinutes(1), 0, 0, later)), Limits.list(connection, "host", "a", 9));
      Limits.resume(connection, "host", "a");
      Limits.remove(connection, "host", "a");
      assertEquals(List.of(), Limits.list(connection, "host", "a", 9));
      assertThrows(IllegalArgumentException.class, () -> Limits.set(connection, "host", "a", 0, null));
    }
  }
}
