package sluice;

import java.io.IOException;
import java.lang.ref.SoftReference;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.HttpTimeoutException;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** An HttpClient that outlasts a full heap. The JDK's has one thread for all its I/O, and is dead once that has died. */
final class Http {
  private static final long LOOK_EVERY_NANOS = TimeUnit.SECONDS.toNanos(1);

  private HttpClient client;
  /** The JVM clears this before it throws an OutOfMemoryError, in whichever thread. */
  private SoftReference<Object> sound = new SoftReference<>(null);

  /** Holds the body to the request's timeout too, which HttpClient applies only to the headers. */
  HttpResponse<byte[]> send(HttpRequest request) throws IOException, InterruptedException {
    long end = System.nanoTime() + request.timeout().orElseThrow().toNanos();
    var sender = client();
    var answer = sender.sendAsync(request, HttpResponse.BodyHandlers.ofByteArray());
    try {
      while (true) {
        try {
          return answer.get(Math.min(end - System.nanoTime(), LOOK_EVERY_NANOS), TimeUnit.NANOSECONDS);
        } catch (TimeoutException e) {
          if (end - System.nanoTime() <= 0) {
            throw new HttpTimeoutException("no answer came in time");
          }
          if (!sender.equals(client())) {
            throw new IOException("the heap was full", e);
          }
        }
      }
    } catch (ExecutionException e) {
      throw new IOException(e.getCause());
    } finally {
      answer.cancel(true);
    }
  }

  private synchronized HttpClient client() {
    if (sound.get() == null) {
      var fresh = new SoftReference<>(new Object());
      client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
      sound = fresh;
    }
    return client;
  }
}
