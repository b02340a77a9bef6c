package sluice;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.NoSuchElementException;
import java.util.Objects;
import java.util.concurrent.TimeoutException;

/** Enqueues, signals, steers and reads jobs. Each write takes effect when the connection's transaction commits. */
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

  /** A line of a job's log. Its level is debug, info, warn or error. */
  public record LogLine(int attempt, Instant at, String level, String message) {}

  /** Reads one job's stream and nothing else. */
  public record Token(String token, Instant expiresAt) {}

  private static final long FIRST_PAUSE_MILLIS = 10;
  private static final long LONGEST_PAUSE_MILLIS = 500;

  private Jobs() {}

  /** Adds a job, and returns its id, or that of the job that has its key. */
  public static long enqueue(Connection connection, NewJob job) throws SQLException {
    return submit(connection, List.of(job)).get(0).id();
  }

  /** Adds all of the jobs or none, in one statement. */
  public static List<Enqueued> submit(Connection connection, List<NewJob> jobs) throws SQLException {
    try (var statement = connection.prepareStatement("select id, created from sluice.submit(?::jsonb)")) {
      statement.setString(1, Json.text(Json.MAPPER.createArrayNode().addAll(jobs.stream().map(job -> job.fields).toList())));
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
    return ask(connection, "select sluice.signal(?, ?, ?::jsonb, ?)", jobId, name, Json.text(payload), signalId);
  }

  /** Does the same for the job that has a key. */
  public static boolean signalByKey(Connection connection, Key key, String name, Object payload, String signalId) throws SQLException {
    var sql = "select sluice.signal_by_key(?, ?, ?, ?::jsonb, ?, ?)";
    return ask(connection, sql, key.capability(), key.key(), name, Json.text(payload), key.tenant(), signalId);
  }

  /** Cancels a job and its children. Returns false if it is unknown, or final with nothing to undo. */
  public static boolean cancel(Connection connection, long jobId) throws SQLException {
    return ask(connection, "select sluice.cancel(?)", jobId);
  }

  /** Ends a job's back-off or delay, and says whether it did. */
  public static boolean runNow(Connection connection, long jobId) throws SQLException {
    return ask(connection, "select sluice.run_now(?)", jobId);
  }

  /** Has a faulted or cancelled job go on where it stopped. Returns false for any other. */
  public static boolean replay(Connection connection, long jobId) throws SQLException {
    return ask(connection, "select sluice.replay(?)", jobId);
  }

  /** Does the same, and has a step and all that came after it done again. */
  public static boolean replayFrom(Connection connection, long jobId, String step) throws SQLException {
    return ask(connection, "select sluice.replay(?, from_step => ?)", jobId, Objects.requireNonNull(step, "step"));
  }

  /** Does the same, and has all of its work done again. */
  public static boolean replayAfresh(Connection connection, long jobId) throws SQLException {
    return ask(connection, "select sluice.replay(?, afresh => true)", jobId);
  }

  /**
   * Returns how a job has ended, or that it has not.
   *
   * @throws NoSuchElementException if there is no such job
   * @throws IllegalArgumentException if its output does not fit the type
   */
  public static <T> Result<T> result(Connection connection, long jobId, Class<T> type) throws SQLException {
    try (var statement = connection.prepareStatement("select state, output, reason from sluice.jobs where id = ?")) {
      statement.setLong(1, jobId);
      try (var rows = statement.executeQuery()) {
        if (!rows.next()) {
          throw missing(jobId);
        }
        var state = Result.State.of(rows.getString("state"));
        var output = state == Result.State.SUCCEEDED ? rows.getString("output") : null;
        return new Result<>(jobId, state, output == null ? null : Kept.readSent(Json.parse(output), type), rows.getString("reason"));
      }
    }
  }

  /** Waits until a job is final, and does the same. A timeout of zero is none. The connection must be in no transaction. */
  public static <T> Result<T> awaitResult(Connection connection, long jobId, Class<T> type, Duration timeout)
      throws SQLException, InterruptedException, TimeoutException {
    if (!connection.getAutoCommit()) {
      throw new IllegalStateException(
          "the connection is in a transaction, which may keep job " + jobId + " from running: commit, and turn auto-commit on");
    }
    long began = System.nanoTime();
    var unfinished = "select final_state is null from sluice.jobs where id = ?";
    for (long pause = FIRST_PAUSE_MILLIS; ask(connection, unfinished, jobId); pause = Math.min(2 * pause, LONGEST_PAUSE_MILLIS)) {
      long left = timeout.isZero() ? pause : timeout.minusNanos(System.nanoTime() - began).toMillis();
      if (left <= 0) {
        throw new TimeoutException("job " + jobId + " did not end in time, and goes on");
      }
      Thread.sleep(Math.min(pause, left));
    }
    return result(connection, jobId, type);
  }

  /** Returns what a job's attempts have logged, oldest first. */
  public static List<LogLine> logs(Connection connection, long jobId) throws SQLException {
    try (var statement = connection.prepareStatement("select attempt, at, level, message from sluice.logs where job_id = ? order by id")) {
      statement.setLong(1, jobId);
      try (var rows = statement.executeQuery()) {
        var lines = new ArrayList<LogLine>();
        while (rows.next()) {
          lines.add(new LogLine(rows.getInt(1), rows.getTimestamp(2).toInstant(), rows.getString(3), rows.getString(4)));
        }
        return lines;
      }
    }
  }

  /** Makes a token with which a browser can watch this job, for at most a day. */
  public static Token token(Connection connection, long jobId, Duration expiresIn) throws SQLException {
    try (var statement = connection.prepareStatement("select token, expires_at from sluice.job_token(?, ? * interval '1 millisecond')")) {
      statement.setLong(1, jobId);
      statement.setLong(2, expiresIn.toMillis());
      try (var rows = statement.executeQuery()) {
        if (!rows.next()) {
          throw missing(jobId);
        }
        return new Token(rows.getString(1), rows.getTimestamp(2).toInstant());
      }
    }
  }

  private static NoSuchElementException missing(long jobId) {
    return new NoSuchElementException("there is no job " + jobId + ": it was never committed, or retention has removed it");
  }

  private static boolean ask(Connection connection, String sql, Object... values) throws SQLException {
    try (var statement = connection.prepareStatement(sql)) {
      for (int i = 0; i < values.length; i++) {
        statement.setObject(i + 1, values[i]);
      }
      try (var rows = statement.executeQuery()) {
        return rows.next() && rows.getBoolean(1);
      }
    }
  }
}
