import java.time.Duration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import sluice.Attempt;
import sluice.Worker;

/** A worker for the errands of the capability that is its argument. */
public final class Errands {
  private static final Logger LOG = LoggerFactory.getLogger(Errands.class);

  public static void main(String[] args) throws InterruptedException {
    Worker.named("java").heartbeat(Duration.ofSeconds(6)).timeout(Duration.ofHours(1)).maxAttempts(1).handle(args[0], Errands::run).run();
  }

  private static Object run(Attempt attempt) throws InterruptedException {
    int n = attempt.input().path("n").asInt();
    LOG.info("working on {}", n);
    if (attempt.input().path("do").asText().equals("fail")) {
      throw new IllegalStateException("invoice " + n + " is <b>locked</b>");
    }
    try {
      Thread.sleep(600_000);
      return null;
    } finally {
      LOG.info("told to stop");
    }
  }
}
