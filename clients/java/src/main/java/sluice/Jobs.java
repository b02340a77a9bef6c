package sluice;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;

/** Enqueues and signals jobs. Each call takes effect when the connection's transaction commits. */
public final class Jobs {
  /**
   * A job that was submitted.
   *
   * @param created false if a job had the key already
   */
  public record Enqueued(long id, boolean created) {}

  /** Names a job by the key that it was enqueued with. */
  public record Key(String tenant, String capability, String key) {
    /** Is the key of a job of the default tenant. */
    public Key(String capability, String key) {
      this("default", capability, key);
    }
  }

  private Jobs() {}

  /** Adds a job, and returns its id, or that of the job that has its key. */
  public static long enqueue(Connection connection, NewJob job) throws SQLException {
    return submit(connection, List.of(job)).get(0).id();
  }

  /** Adds all of the jobs or none, in one statement. */
  public static List<Enqueued> submit(Connection connection, List<NewJob> jobs) throws SQLException {
    try (var statement = connection.prepareStatement("select id, created from sluice.submit(?::jsonb)")) {
      statement.setString(1, Json.text(jobs.stream().map(job -> job.fields).toList()));
      try (var rows = statement.executeQuery()) {
        var enqueued = new ArrayList<Enqueued>();
        while (rows.next()) {
          enqueued.add(new Enqueued(rows.getLong(1), rows.getBoolean(2)));
        }
        return enqueued;
      }
    }
  }

  /** Sends a signal for a job to wait for. Returns false if the job is final or unknown. */
  public static boolean signal(Connection connection, long jobId, String name, Object payload) throws SQLException {
    return signal(connection, jobId, name, payload, null);
  }

  /** Does the same once for each signalId, which may be null. A repeat changes nothing, and returns true. */
  public static boolean signal(Connection connection, long jobId, String name, Object payload, String signalId) throws SQLException {
    try (var statement = connection.prepareStatement("select sluice.signal(name => ?, payload => ?::jsonb, signal_id => ?, job_id => ?)")) {
      statement.setLong(4, jobId);
      return send(statement, name, payload, signalId);
    }
  }

  /** Does the same for the job that has a key. */
  public static boolean signalByKey(Connection connection, Key key, String name, Object payload, String signalId) throws SQLException {
    var sql = "select sluice.signal_by_key(name => ?, payload => ?::jsonb, signal_id => ?, tenant => ?, capability => ?, key => ?)";
    try (var statement = connection.prepareStatement(sql)) {
      statement.setString(4, key.tenant());
      statement.setString(5, key.capability());
      statement.setString(6, key.key());
      return send(statement, name, payload, signalId);
    }
  }

  private static boolean send(PreparedStatement statement, String name, Object payload, String signalId) throws SQLException {
    statement.setString(1, name);
    statement.setString(2, Json.text(payload));
    statement.setString(3, signalId);
    try (var rows = statement.executeQuery()) {
      return rows.next() && rows.getBoolean(1);
    }
  }
}
