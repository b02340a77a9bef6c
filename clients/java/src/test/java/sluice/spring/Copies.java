package sluice.spring;

import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.nio.charset.StandardCharsets;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.quartz.Job;

/** Makes many job classes without a compiler. */
final class Copies {
  static final Set<Class<?>> RAN = ConcurrentHashMap.newKeySet();

  private Copies() {}

  /** Defines a copy of Job000, with a number from 1 to 999 in its name. */
  static Class<? extends Job> define(int number) throws IOException, IllegalAccessException {
    try (var pattern = Job000.class.getResourceAsStream("Job000.class")) {
      var code = new String(pattern.readAllBytes(), StandardCharsets.ISO_8859_1).replace("Job000", "Job%03d".formatted(number));
      return MethodHandles.lookup().defineClass(code.getBytes(StandardCharsets.ISO_8859_1)).asSubclass(Job.class);
    }
  }
}
