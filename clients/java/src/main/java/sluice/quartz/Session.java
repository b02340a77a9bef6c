package sluice.quartz;

import java.sql.Array;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.function.IntFunction;
import org.quartz.JobPersistenceException;

/** One scheduler's statements in one transaction. The first parameter of each is the scheduler's name, and is not passed. */
final class Session {
  @FunctionalInterface
  interface Reader<T> {
    T read(ResultSet row) throws SQLException, JobPersistenceException;
  }

  private final Connection connection;
  private final String scheduler;
  /** Goes ahead of the next statement, in its round trip. */
  private String opening = "";

  Session(Connection connection, String scheduler) {
    this.connection = connection;
    this.scheduler = scheduler;
  }

  /** Is for a transaction that has yet to begin. The locks rely on each statement's seeing what has committed, whatever the pool's default is. */
  static Session beginning(Connection connection, String scheduler) {
    var session = new Session(connection, scheduler);
    session.opening = "set transaction isolation level read committed; ";
    return session;
  }

  /** Runs SQL that has no parameters. */
  void execute(String sql) throws SQLException {
    try (var statement = connection.createStatement()) {
      statement.execute(opening + sql);
      opening = "";
    }
  }

  int update(String sql, Object... values) throws SQLException {
    try (var statement = connection.prepareStatement(opening + sql)) {
      run(statement, values);
      return statement.getUpdateCount();
    }
  }

  <T> List<T> list(Reader<T> reader, String sql, Object... values) throws SQLException, JobPersistenceException {
    try (var statement = connection.prepareStatement(opening + sql)) {
      run(statement, values);
      try (var rows = statement.getResultSet()) {
        var all = new ArrayList<T>();
        while (rows.next()) {
          all.add(reader.read(rows));
        }
        return all;
      }
    }
  }

  /** Returns the first row, or null. */
  <T> T first(Reader<T> reader, String sql, Object... values) throws SQLException, JobPersistenceException {
    var all = list(reader, sql, values);
    return all.isEmpty() ? null : all.get(0);
  }

  List<String> strings(String sql, Object... values) throws SQLException, JobPersistenceException {
    return list(row -> row.getString(1), sql, values);
  }

  boolean finds(String sql, Object... values) throws SQLException, JobPersistenceException {
    return !list(row -> true, sql, values).isEmpty();
  }

  /** Makes a parameter of one field of each item. */
  <T, F> Array array(String type, IntFunction<F[]> make, List<T> items, Function<T, F> field) throws SQLException {
    return connection.createArrayOf(type, items.stream().map(field).toArray(make));
  }

  private void run(PreparedStatement statement, Object... values) throws SQLException {
    statement.setString(1, scheduler);
    for (int i = 0; i < values.length; i++) {
      statement.setObject(i + 2, values[i]);
    }
    statement.execute();
    if (!opening.isEmpty()) {
      opening = "";
      statement.getMoreResults();
    }
  }
}
