package sluice;

import com.fasterxml.jackson.databind.cfg.PackageVersion;
import java.util.Arrays;

/** Refuses a library of a version that this client is not made for, before it fails in the middle of a job. */
public final class Versions {
  private Versions() {}

  /**
   * Throws IllegalStateException unless a version is in a range. An end of the range covers all that begins with it, so
   * 4 covers 4.2.0. A version that is null passes: a jar that was repackaged may have lost it.
   */
  public static void require(String library, String version, String oldest, String newest) {
    if (version != null && (compare(version, oldest) < 0 || compare(version, newest) > 0)) {
      throw new IllegalStateException(
          "sluice-client does not work with " + library + " " + version + ": use " + library + " " + oldest + " to " + newest);
    }
  }

  /** Does so for each Jackson on the class path. */
  public static void requireJackson() {
    require("Jackson", PackageVersion.VERSION.toString(), "2.13", "3");
    if (hasJackson3()) {
      require("Jackson", tools.jackson.databind.cfg.PackageVersion.VERSION.toString(), "2.13", "3");
    }
  }

  static boolean hasJackson3() {
    return Versions.class.getResource("/tools/jackson/databind/ObjectMapper.class") != null;
  }

  private static int compare(String version, String end) {
    var numbers = numbers(end, Integer.MAX_VALUE);
    return Arrays.compare(numbers(version, numbers.length), numbers);
  }

  private static int[] numbers(String version, int most) {
    return Arrays.stream(version.split("\\D+", -1)).filter(part -> !part.isEmpty()).limit(most).mapToInt(Integer::parseInt).toArray();
  }
}
