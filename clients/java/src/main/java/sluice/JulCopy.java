package sluice;

import java.util.Arrays;
import java.util.logging.Formatter;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;
import org.slf4j.event.Level;

/** Copies what reaches the root logger of java.util.logging, as SLF4J's provider for it writes, to the log of the thread's job. */
final class JulCopy extends java.util.logging.Handler {
  private static final JulCopy INSTANCE = new JulCopy();
  private static final Formatter FORMATTER = new SimpleFormatter();

  static synchronized void install() {
    var root = Logger.getLogger("");
    if (!Arrays.asList(root.getHandlers()).contains(INSTANCE)) {
      root.addHandler(INSTANCE);
    }
  }

  @Override
  public void publish(LogRecord line) {
    var log = JobLog.of(line.getLoggerName());
    if (log != null) {
      log.write(levelOf(line.getLevel().intValue()), FORMATTER.formatMessage(line), line.getThrown());
    }
  }

  @Override
  public void flush() {}

  @Override
  public void close() {}

  private static Level levelOf(int value) {
    if (value >= java.util.logging.Level.SEVERE.intValue()) {
      return Level.ERROR;
    }
    if (value >= java.util.logging.Level.WARNING.intValue()) {
      return Level.WARN;
    }
    return value >= java.util.logging.Level.INFO.intValue() ? Level.INFO : Level.DEBUG;
  }
}
