package sluice;

import static java.util.concurrent.TimeUnit.MINUTES;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** What a handler can do to the JVM of its worker. */
class JvmTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();

  static final class Reckless {
    private static volatile Object[] ballast;

    private Reckless() {}

    public static void main(String[] args) throws InterruptedException {
      Handler handler =
          attempt -> {
            switch (attempt.input().asText()) {
              case "exit" -> System.exit(3);
              case "exit in a thread" -> CompletableFuture.runAsync(() -> System.exit(3)).get();
              case "fill" -> fillHeap();
              default -> {}
            }
            return "done";
          };
      var worker = Worker.named(args[0]).handle(args[0], handler).claimWait(Duration.ofSeconds(1));
      worker.heartbeat(Duration.ofSeconds(Long.parseLong(args[1]))).grace(Duration.ofMillis(100)).run();
    }

    private static void fillHeap() {
      long end = System.nanoTime() + Duration.ofSeconds(3).toNanos();
      for (int size = 1 << 20; end - System.nanoTime() > 0; ) {
        try {
          ballast = new Object[] {ballast, new byte[size]};
        } catch (OutOfMemoryError e) {
          size /= 4;
        }
      }
      ballast = null;
    }
  }

  private static Process launch(String name, int heartbeatSeconds) throws IOException {
    var java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    var command = new ProcessBuilder(java, "-Xmx24m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp");
    command.command().add(System.getProperty("java.class.path"));
    command.command().addAll(List.of(Reckless.class.getName(), name, Integer.toString(heartbeatSeconds)));
    command.environment().putAll(Map.of("SLUICE_URL", CLUSTER.url(), "SLUICE_TOKEN", Cluster.TOKEN));
    return command.redirectErrorStream(true).redirectOutput(ProcessBuilder.Redirect.DISCARD).start();
  }

  @Test
  void aHandlerThatCallsSystemExitCountsAsACrash() throws Exception {
    for (var way : List.of("exit", "exit in a thread")) {
      var name = way.replace(' ', '-');
      long id = CLUSTER.enqueue(NewJob.of(name, way));
      var process = launch(name, 1);
      try {
        assertTrue(process.waitFor(1, MINUTES));
        assertEquals(3, process.exitValue());
        CLUSTER.assertReason(id, "interrupted", "silent"); // Five of these are a crash loop, and no hand-back is one.
      } finally {
        process.destroyForcibly();
      }
    }
  }

  @Test
  void aWorkerClaimsAgainAfterTheHeapWasFull() throws Exception {
    var process = launch("heap", 9);
    try {
      for (var input : List.of("before", "fill", "after")) {
        assertEquals("done", CLUSTER.awaitFinal(CLUSTER.enqueue(NewJob.of("heap", input))).path("output").asText());
      }
    } finally {
      process.destroyForcibly();
    }
  }
}
