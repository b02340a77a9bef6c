package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;

/** A transaction on a connection of its own. Closing it rolls back what is not committed, and closes the connection. */
final class Transaction implements AutoCloseable {
  final Connection connection;
  private final boolean autoCommit;

  Transaction(Connection connection) throws SQLException {
    this.connection = connection;
    try {
      autoCommit = connection.getAutoCommit();
      connection.setAutoCommit(false);
      begin();
    } catch (SQLException e) {
      connection.close();
      throw e;
    }
  }

  /** Drops what has been written, and stays open. */
  void restart() throws SQLException {
    connection.rollback();
    begin();
  }

  void execute(String sql) throws SQLException {
    try (var statement = connection.createStatement()) {
      statement.execute(sql);
    }
  }

  private void begin() throws SQLException {
    execute("set transaction isolation level read committed");
  }

  @Override
  public void close() throws SQLException {
    try (connection) {
      connection.rollback();
      connection.setAutoCommit(autoCommit);
    }
  }
}
