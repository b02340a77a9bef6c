package sluice;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.Optional;

/** Erases tenants, which needs an operator's grants. */
public final class Tenants {
  /**
   * A row of {@code sluice.erasures}.
   *
   * @param finishedAt is null while the erasure is under way
   * @param jobs is how many it has deleted
   * @param waitsFor is what last kept it from finishing, or null
   */
  public record Erasure(String tenant, Instant askedAt, Instant finishedAt, long jobs, String waitsFor) {}

  private static final String READ =
      "select asked_at, finished_at, jobs, waits_for from sluice.erasures where tenant = ?::text order by id desc limit 1";

  private Tenants() {}

  /**
   * Has the nodes cancel a tenant's jobs and delete all that is kept of it, once the connection's transaction commits.
   *
   * @return false if they are doing so already
   */
  public static boolean erase(Connection connection, String tenant) throws SQLException {
    try (var statement = connection.prepareStatement("select sluice.erase(?::text)")) {
      statement.setString(1, tenant);
      try (var rows = statement.executeQuery()) {
        return rows.next() && rows.getBoolean(1);
      }
    }
  }

  /** Returns a tenant's latest erasure, if it has had one. */
  public static Optional<Erasure> erasure(Connection connection, String tenant) throws SQLException {
    try (var statement = connection.prepareStatement(READ)) {
      statement.setString(1, tenant);
      try (var rows = statement.executeQuery()) {
        if (!rows.next()) {
          return Optional.empty();
        }
        var finishedAt = rows.getObject("finished_at", OffsetDateTime.class);
        return Optional.of(
            new Erasure(
                tenant,
                rows.getObject("asked_at", OffsetDateTime.class).toInstant(),
                finishedAt == null ? null : finishedAt.toInstant(),
                rows.getLong("jobs"),
                rows.getString("waits_for")));
      }
    }
  }
}
