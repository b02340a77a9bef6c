package sluice;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.concurrent.TimeoutException;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class ResultsTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();
  private static final Duration MINUTE = Duration.ofMinutes(1);

  record Page(int cents) {}

  private static <T> Result<T> run(String name, Class<T> type, Handler parent) throws Exception {
    Handler page =
        attempt -> {
          int number = attempt.input(Integer.class);
          if (number == 0) {
            throw OutcomeException.failed("it is blank");
          }
          return new Page(100 * number);
        };
    try (var worker = CLUSTER.reach(Worker.named(name)).handle(name, parent).handle(name + " page", page).start();
        var connection = CLUSTER.connect()) {
      return Jobs.awaitResult(connection, Jobs.enqueue(connection, NewJob.of(name)), type, MINUTE);
    }
  }

  @Test
  void aParentJoinsItsChildrenAndReadsHowEachEnded() throws Exception {
    var group = "pages & more+?";
    Handler parent =
        attempt -> {
          attempt.spawn("none", List.of());
          attempt.join("none", Duration.ZERO);
          attempt.spawn(group, List.of(NewJob.of("sum page", 2), NewJob.of("sum page", 0)));
          attempt.join(group, Duration.ZERO);
          var ends = new ArrayList<String>();
          for (var child : attempt.children(group, Page.class)) {
            ends.add(child.state() + " " + (child.succeeded() ? child.output().cents() : child.reason().contains("it is blank")));
          }
          return String.join(", ", ends);
        };
    assertEquals("SUCCEEDED 200, FAULTED true", run("sum", String.class, parent).output());
    assertEquals(List.of("2"), CLUSTER.column("select count(*) from sluice.jobs where capability = 'sum page'"));
  }

  @Test
  void aLargeGroupKeepsItsOrderAndItsJoinTimesOut() throws Exception {
    var never = Instant.parse("2099-01-01T00:00:00Z");
    Handler parent =
        attempt -> {
          var ids = attempt.spawn("all", IntStream.range(0, 1001).mapToObj(i -> NewJob.of("large page", i).runAt(never)).toList());
          try {
            attempt.join("all", Duration.ofMillis(1));
            return -1;
          } catch (TimeoutException e) {
            var read = new ArrayList<Long>();
            attempt.children("all", Page.class).forEach(child -> read.add(child.state() == Result.State.UNFINISHED ? child.id() : 0));
            return read.equals(ids) ? read.size() : -2;
          }
        };
    assertEquals(1001, run("large", Integer.class, parent).output());
  }

  @Test
  void anOutputThatDoesNotFitFailsTheParent() throws Exception {
    Handler parent =
        attempt -> {
          attempt.spawn("pages", List.of(NewJob.of("misfit page", 1)));
          attempt.join("pages", Duration.ZERO);
          return attempt.children("pages", JsonTest.Due.class).iterator().next();
        };
    var result = run("misfit", Object.class, parent);
    assertEquals(Result.State.FAULTED, result.state());
    assertTrue(result.reason().contains("does not fit"), result.reason());
  }

  @Test
  void aJobIsUnfinishedUntilItsCancelCommits() throws Exception {
    long id = CLUSTER.enqueue(NewJob.of("unserved"));
    try (var connection = CLUSTER.connect()) {
      assertThrows(TimeoutException.class, () -> Jobs.awaitResult(connection, id, Page.class, Duration.ofMillis(30)));
      connection.setAutoCommit(false);
      assertThrows(IllegalStateException.class, () -> Jobs.awaitResult(connection, id, Page.class, MINUTE));
      assertTrue(Jobs.cancel(connection, id));
      connection.rollback();
      connection.setAutoCommit(true);
      assertEquals(Result.State.UNFINISHED, Jobs.result(connection, id, Page.class).state());
      assertTrue(Jobs.cancel(connection, id));
      assertFalse(Jobs.cancel(connection, id));
      assertEquals(Result.State.CANCELLED, Jobs.awaitResult(connection, id, Page.class, MINUTE).state());
      assertThrows(NoSuchElementException.class, () -> Jobs.awaitResult(connection, -1, Page.class, MINUTE));
    }
  }
}
