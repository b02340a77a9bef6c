package sluice;

import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Sends an attempt's lines to a node. It has a thread only while there are some: those that come during a request share the next. */
final class LogSender {
  private static final Logger LOG = LoggerFactory.getLogger(LogSender.class);
  /** A node takes lines for about this long after their job has ended. */
  private static final Duration LONGEST_OUTAGE = Duration.ofMinutes(10);

  final JobLog log = new JobLog(this::wake);

  private final Node node;
  private final Link link;
  private final Executor threads;
  private boolean sending;

  LogSender(Node node, Link link, Executor threads) {
    this.node = node;
    this.link = link;
    this.threads = threads;
  }

  /** Waits a while for the lines so far to be stored. The rest follows by itself. */
  synchronized void flush(Duration patience) throws InterruptedException {
    for (long end = System.nanoTime() + patience.toNanos(); sending && end - System.nanoTime() > 0; ) {
      TimeUnit.NANOSECONDS.timedWait(this, end - System.nanoTime());
    }
  }

  private synchronized void wake() {
    try {
      if (!sending) {
        threads.execute(this::send);
        sending = true;
      }
    } catch (RejectedExecutionException | OutOfMemoryError e) {
      // The worker has closed, or has no thread to spare. The job goes on without its log.
    }
  }

  private synchronized boolean hasMore() {
    sending = !log.isEmpty();
    notifyAll();
    return sending;
  }

  private void send() {
    while (hasMore()) {
      try {
        sendBatch();
      } catch (InterruptedException | RuntimeException | VirtualMachineError e) {
        LOG.debug("job {}: lines of its log are dropped", link.jobId(), e);
      }
    }
  }

  private void sendBatch() throws InterruptedException {
    var body = Json.object().put("key", UUID.randomUUID().toString());
    var lines = body.putArray("lines");
    for (var entry : log.take()) {
      if (entry.dropped() > 0) {
        lines.addObject().put("dropped", entry.dropped());
      } else {
        lines.addObject().put("at", entry.at().toString()).put("level", entry.level()).put("message", entry.message());
      }
    }
    long end = System.nanoTime() + LONGEST_OUTAGE.toNanos();
    node.call(
        node.request("v1/attempt/log", link.token(), body, Link.PATIENCE),
        () -> {
          if (System.nanoTime() - end > 0) {
            link.throwIfOver();
          }
        });
  }
}
