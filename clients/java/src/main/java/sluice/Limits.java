package sluice;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;

/** Changes and reads named limits. A change takes effect when the connection's transaction commits. */
public final class Limits {
  /**
   * A row of {@code sluice.limits}.
   *
   * @param key is null for the setting of each key that has none of its own
   * @param concurrency is 0 for none
   * @param rate is what may start in each ratePeriod, or 0 for none
   * @param pausedUntil is null unless the key is paused
   */
  public record Usage(
      String name, String key, int concurrency, int rate, Duration ratePeriod, long inUse, long waiting, Instant pausedUntil) {}

  private static final String SET = "select sluice.set_limit(?::text, ?::text, ?::integer, ?::text)";
  private static final String PAUSE = "select sluice.pause_limit(?::text, ?::text, ?::timestamptz)";
  private static final String LIST =
      """
      select name, key, concurrency, rate, (extract(epoch from rate_period) * 1e6)::bigint as micros, in_use, waiting, paused_until
      from sluice.limits where (?::text is null or name = ?) and (?::text is null or key = ?)
      order by name, key nulls first limit ?""";

  private Limits() {}

  /**
   * Sets a limit, which outlasts restarts.
   *
   * @param key is null for each key that has no setting of its own
   * @param concurrency is 0 for none
   * @param rate is like {@code 100/s}, or null for none
   */
  public static void set(Connection connection, String name, String key, int concurrency, String rate) throws SQLException {
    if (concurrency == 0 && rate == null) {
      throw new IllegalArgumentException("the limit " + name + " is given no concurrency or rate: give one, or call remove");
    }
    run(connection, SET, name, key, concurrency == 0 ? null : concurrency, rate);
  }

  /** Removes what {@link #set} has set for the same name and key. */
  public static void remove(Connection connection, String name, String key) throws SQLException {
    run(connection, SET, name, key, null, null);
  }

  /** Starts no job under this key until a time. */
  public static void pause(Connection connection, String name, String key, Instant until) throws SQLException {
    run(connection, PAUSE, name, key, until.toString());
  }

  /** Ends a key's pause. */
  public static void resume(Connection connection, String name, String key) throws SQLException {
    run(connection, PAUSE, name, key, null);
  }

  /** Lists limits, and their keys that are in use, paused or set, by name and key. A name or key of null matches all. */
  public static List<Usage> list(Connection connection, String name, String key, int most) throws SQLException {
    try (var statement = connection.prepareStatement(LIST);
        var rows = bind(statement, name, name, key, key, most).executeQuery()) {
      var usages = new ArrayList<Usage>();
      while (rows.next()) {
        var pausedUntil = rows.getObject("paused_until", OffsetDateTime.class);
        usages.add(
            new Usage(
                rows.getString("name"),
                rows.getString("key"),
                rows.getInt("concurrency"),
                rows.getInt("rate"),
                Duration.of(rows.getLong("micros"), ChronoUnit.MICROS),
                rows.getLong("in_use"),
                rows.getLong("waiting"),
                pausedUntil == null ? null : pausedUntil.toInstant()));
      }
      return usages;
    }
  }

  private static void run(Connection connection, String sql, Object... values) throws SQLException {
    try (var statement = connection.prepareStatement(sql)) {
      bind(statement, values).execute();
    }
  }

  private static PreparedStatement bind(PreparedStatement statement, Object... values) throws SQLException {
    for (int i = 0; i < values.length; i++) {
      statement.setObject(i + 1, values[i]);
    }
    return statement;
  }
}
