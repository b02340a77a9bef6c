package sluice;

import java.util.Arrays;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Tells a job that ends the JVM from a deploy. Such a job is not handed back, which is free and would go on for ever.
 * It goes silent, as in a crash, and so ends as a crash loop.
 */
final class Exit {
  private Exit() {}

  /** Returns the threads that are in System.exit, but for those from which an application ends itself. */
  static Set<Thread> callers() {
    return Thread.getAllStackTraces().entrySet().stream()
        .filter(thread -> !thread.getKey().getName().matches("main|SIG\\w+ handler"))
        .filter(thread -> Arrays.stream(thread.getValue()).anyMatch(Exit::isExit))
        .map(thread -> thread.getKey())
        .collect(Collectors.toSet());
  }

  private static boolean isExit(StackTraceElement frame) {
    return frame.getClassName().equals("java.lang.Runtime") && frame.getMethodName().equals("exit");
  }
}
