package sluice;

import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.classic.spi.ThrowableProxy;
import ch.qos.logback.core.UnsynchronizedAppenderBase;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** Copies what reaches Logback's root logger to the log of the thread's job. It is loaded only if Logback is there. */
final class LogbackCopy extends UnsynchronizedAppenderBase<ILoggingEvent> {
  private static final LogbackCopy INSTANCE = new LogbackCopy();

  /** Is called for each attempt, since a new configuration removes all appenders. */
  static synchronized void install() {
    var context = (LoggerContext) LoggerFactory.getILoggerFactory();
    var root = context.getLogger(Logger.ROOT_LOGGER_NAME);
    if (!root.isAttached(INSTANCE)) {
      INSTANCE.setContext(context);
      INSTANCE.setName("sluice-job-log");
      INSTANCE.start();
      root.addAppender(INSTANCE);
    }
  }

  @Override
  protected void append(ILoggingEvent event) {
    var log = JobLog.of(event.getLoggerName());
    if (log != null) {
      var thrown = event.getThrowableProxy() instanceof ThrowableProxy proxy ? proxy.getThrowable() : null;
      log.write(Level.valueOf(event.getLevel().toString()), event.getFormattedMessage(), thrown);
    }
  }
}
