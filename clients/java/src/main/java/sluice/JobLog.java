package sluice;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.time.Instant;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/**
 * An attempt's lines that are not stored yet. While the store does not keep up it holds the first and the last, and counts those
 * between. It is public only for the store of Quartz.
 */
public final class JobLog {
  /** A line, or with dropped above zero, the place of so many. */
  public record Entry(Instant at, String level, String message, long dropped) {
    private int size() {
      return LEAST_SIZE + message.length();
    }
  }

  /** Ends a {@link #capture}. */
  public interface Scope extends AutoCloseable {
    @Override
    void close();
  }

  /** A node would cut the end off one that is much longer. */
  private static final int LONGEST_LINE = 8000;
  private static final int LEAST_SIZE = 64;
  private static final int MOST_AT_EACH_END = 1 << 20;
  private static final int MOST_IN_A_BATCH = 500;
  private static final int LARGEST_BATCH = 1 << 17;
  /** It is not inherited, since a pool's thread would keep the job that happened to start it. */
  private static final ThreadLocal<JobLog> CURRENT = new ThreadLocal<>();

  private final Runnable onLine;
  private Deque<Entry> first = new ArrayDeque<>(0);
  private Deque<Entry> last = new ArrayDeque<>(0);
  private int firstSize;
  private int lastSize;
  private long dropped;

  /** onLine runs after each line, and must not block. */
  public JobLog(Runnable onLine) {
    this.onLine = onLine;
  }

  /** Returns where a logger's line on this thread belongs, or null. Quartz would repeat a job's exception, twice. */
  static JobLog of(String logger) {
    var log = CURRENT.get();
    return log == null || String.valueOf(logger).startsWith("org.quartz.core.") ? null : log;
  }

  /** Has what this thread logs copied here. */
  public Scope capture() {
    var provider = LoggerFactory.getILoggerFactory().getClass();
    if (provider.getName().equals("ch.qos.logback.classic.LoggerContext")) {
      LogbackCopy.install();
    } else if (provider.getSimpleName().equals("JDK14LoggerFactory")) {
      JulCopy.install();
    }
    var before = CURRENT.get();
    CURRENT.set(this);
    return () -> CURRENT.set(before);
  }

  /** Adds a line, and the stack trace of thrown unless that is null. */
  public void write(Level level, String message, Throwable thrown) {
    var text = String.valueOf(message);
    if (thrown != null) {
      var trace = new StringWriter();
      thrown.printStackTrace(new PrintWriter(trace));
      text = (text.isEmpty() ? "" : text + "\n") + trace.toString().stripTrailing();
    }
    add(new Entry(Instant.now(), nameOf(level), Execution.storable(shorten(text)), 0));
    onLine.run();
  }

  public synchronized boolean isEmpty() {
    return first.isEmpty() && last.isEmpty();
  }

  /** Removes the next batch. */
  public synchronized List<Entry> take() {
    var batch = new ArrayList<Entry>();
    if (first.isEmpty()) {
      if (dropped > 0) {
        batch.add(new Entry(Instant.now(), "warn", "", dropped));
      }
      var empty = first;
      first = last;
      firstSize = lastSize;
      last = empty;
      lastSize = 0;
      dropped = 0;
    }
    for (int before = firstSize; !first.isEmpty() && batch.size() < MOST_IN_A_BATCH && before - firstSize < LARGEST_BATCH; ) {
      firstSize -= first.getFirst().size();
      batch.add(first.removeFirst());
    }
    return batch;
  }

  private synchronized void add(Entry entry) {
    if (last.isEmpty() && firstSize < MOST_AT_EACH_END) {
      first.add(entry);
      firstSize += entry.size();
      return;
    }
    last.add(entry);
    for (lastSize += entry.size(); lastSize > MOST_AT_EACH_END; dropped++) {
      lastSize -= last.removeFirst().size();
    }
  }

  /** Keeps both ends, since a stack trace ends with its root cause. */
  private static String shorten(String text) {
    int excess = text.length() - LONGEST_LINE;
    int half = LONGEST_LINE / 2;
    return excess <= 0 ? text : text.substring(0, half) + "... [" + excess + " characters dropped] ..." + text.substring(half + excess);
  }

  private static String nameOf(Level level) {
    return switch (level) {
      case ERROR -> "error";
      case WARN -> "warn";
      case INFO -> "info";
      case DEBUG, TRACE -> "debug";
    };
  }
}
