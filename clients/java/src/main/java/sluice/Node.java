package sluice;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Any node of a cluster, or the load balancer in front of them. */
final class Node {
  private static final Logger LOG = LoggerFactory.getLogger(Node.class);
  /** Any other status may come from a proxy, or from a node that is starting or draining. */
  private static final Set<Integer> REFUSALS = Set.of(400, 401, 403, 409, 413, 415, 422);
  /** A node hangs up on a longer body, so its refusal may never be read. */
  private static final long LONGEST_BODY = 8 << 20;
  private static final long FIRST_PAUSE_MILLIS = 100;
  private static final long LONGEST_PAUSE_MILLIS = 2000;
  private static final long MEMORY_PAUSE_MILLIS = 250;

  private final Http http = new Http();
  private final URI base;

  Node(String url) {
    base = URI.create(url.strip().replaceFirst("/*$", "/"));
    if (!String.valueOf(base.getScheme()).matches("(?i)https?") || base.getHost() == null || base.getUserInfo() != null) {
      throw new IllegalArgumentException("url is not a node's address: write it like http://localhost:8080, with no user");
    }
  }

  /** Makes a request that posts body, or that gets the route if it is null. */
  HttpRequest request(String route, String token, JsonNode body, Duration patience) {
    var request = HttpRequest.newBuilder(base.resolve(route)).timeout(patience);
    if (!token.isEmpty()) {
      request.header("Authorization", "Bearer " + token);
    }
    if (body != null) {
      var content = HttpRequest.BodyPublishers.ofString(Json.text(body));
      if (content.contentLength() > LONGEST_BODY) {
        throw new RefusedException(
            413, "it has " + content.contentLength() + " bytes, and a node takes " + LONGEST_BODY + ": send a reference");
      }
      request.header("Content-Type", "application/json").POST(content);
    }
    return request.build();
  }

  /** Repeats a request until it is answered. check runs before each try, and may throw. */
  JsonNode call(HttpRequest request, Runnable check) throws InterruptedException {
    var patience = request.timeout().orElseThrow();
    for (long pause = FIRST_PAUSE_MILLIS; ; pause = nextPause(pause, patience)) {
      try {
        check.run();
        try {
          return callOnce(request);
        } catch (IOException e) {
          LOG.warn("{} is tried again: {}", request.uri(), e.toString());
        }
        Thread.sleep(ThreadLocalRandom.current().nextLong(pause / 2, pause));
      } catch (VirtualMachineError e) {
        awaitMemory();
      }
    }
  }

  /** Gives a full heap time to empty. It logs nothing, since that takes memory. */
  static void awaitMemory() throws InterruptedException {
    Thread.sleep(MEMORY_PAUSE_MILLIS);
  }

  /** A short heartbeat has little patience, and must reach a node soon after it is back. */
  static long nextPause(long millis, Duration patience) {
    return Math.min(2 * millis, Math.min(LONGEST_PAUSE_MILLIS, patience.toMillis() / 3));
  }

  JsonNode callOnce(HttpRequest request) throws IOException, InterruptedException {
    var answer = http.send(request);
    int status = answer.statusCode();
    if (status == 200) {
      return Json.MAPPER.readTree(answer.body());
    }
    boolean fromNode = answer.headers().firstValue("Content-Type").orElse("").startsWith("application/problem+json");
    if (REFUSALS.contains(status) || (status == 404 && fromNode && request.method().equals("GET"))) {
      throw new RefusedException(status, detail(answer));
    }
    throw new IOException(detail(answer) + " (HTTP " + status + ")");
  }

  private static String detail(HttpResponse<byte[]> answer) {
    try {
      return Json.MAPPER.readTree(answer.body()).path("detail").asText("no detail");
    } catch (IOException e) {
      return "an answer that is not a node's";
    }
  }
}
