package sluice.quartz;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.time.Instant;
import java.time.temporal.Temporal;
import java.util.Collections;
import java.util.Date;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Set;
import java.util.UUID;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.quartz.JobDataMap;

/** What the dashboard shows of a run. Nothing reads it back, so it may be cut short. */
final class Shown {
  private static final int MOST_VALUES = 50;
  private static final int LONGEST_VALUE = 500;
  private static final int LONGEST_REASON = 4000;
  private static final Pattern UNSTORABLE = Pattern.compile("[\\x00\\p{Cs}]");

  private Shown() {}

  /** Is the merged job data as a JSON object. A value of the application's own class shows only that class. */
  static String data(JobDataMap job, JobDataMap trigger) {
    var merged = new HashMap<>(job.getWrappedMap());
    merged.putAll(trigger.getWrappedMap());
    return merged.entrySet().stream()
        .limit(MOST_VALUES)
        .map(entry -> quote(String.valueOf(entry.getKey())) + ":" + json(entry.getValue()))
        .collect(Collectors.joining(",", "{", "}"));
  }

  /** Is the root cause, and then as much of its stack trace as a job keeps. */
  static String reason(Throwable error) {
    Set<Throwable> seen = Collections.newSetFromMap(new IdentityHashMap<>());
    var root = error;
    while (root.getCause() != null && seen.add(root)) {
      root = root.getCause();
    }
    var trace = new StringWriter();
    root.printStackTrace(new PrintWriter(trace));
    var outer = seen.isEmpty() ? "" : cut(error.toString(), LONGEST_VALUE) + "\nCaused by: ";
    return cut(outer + trace, LONGEST_REASON);
  }

  private static String json(Object value) {
    if (value == null || value instanceof Boolean || value instanceof Integer || value instanceof Long || value instanceof Short) {
      return String.valueOf(value);
    }
    if ((value instanceof Double || value instanceof Float) && Double.isFinite(((Number) value).doubleValue())) {
      return value.toString();
    }
    if (value instanceof Date date) {
      return quote(Instant.ofEpochMilli(date.getTime()).toString());
    }
    if (value instanceof Enum<?> constant) {
      return quote(constant.name());
    }
    boolean plain =
        value instanceof String || value instanceof Character || value instanceof Number || value instanceof UUID || value instanceof Temporal;
    return quote(plain ? value.toString() : "(" + value.getClass().getName() + ")");
  }

  private static String quote(String text) {
    var json = new StringBuilder("\"");
    cut(text, LONGEST_VALUE)
        .chars()
        .forEach(c -> json.append(c < ' ' || c == '"' || c == '\\' ? String.format("\\u%04x", c) : Character.toString(c)));
    return json.append('"').toString();
  }

  private static String cut(String text, int length) {
    return UNSTORABLE.matcher(text.substring(0, Math.min(length, text.length()))).replaceAll("\ufffd");
  }
}
