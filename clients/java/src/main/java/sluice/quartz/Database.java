package sluice.quartz;

import java.sql.Connection;
import java.sql.SQLException;
import org.quartz.JobPersistenceException;

/** Runs each call of the store all or nothing, in the caller's transaction if it has one. */
final class Database {
  private static final String DEADLOCK = "40P01";
  private static final int TRIES = 5;

  @FunctionalInterface
  interface Work<T> {
    T run(Session session) throws SQLException, JobPersistenceException;
  }

  @FunctionalInterface
  interface Change {
    void run(Session session) throws SQLException, JobPersistenceException;
  }

  private final Connections connections;
  private final String scheduler;

  Database(Connections connections, String scheduler) {
    this.connections = connections;
    this.scheduler = scheduler;
  }

  void change(Change change) throws JobPersistenceException {
    call(
        session -> {
          change.run(session);
          return true;
        });
  }

  <T> T call(Work<T> work) throws JobPersistenceException {
    return joining(work, true);
  }

  /** Runs one query, which needs no transaction of its own. */
  <T> T read(Work<T> work) throws JobPersistenceException {
    return joining(work, false);
  }

  private <T> T joining(Work<T> work, boolean writes) throws JobPersistenceException {
    try {
      var joined = connections.join();
      if (joined == null) {
        try (var own = connections.open()) {
          return writes || !own.getAutoCommit() ? transact(own, work) : work.run(new Session(own, scheduler));
        }
      }
      try {
        return joined.getAutoCommit() ? transact(joined, work) : nest(joined, work);
      } finally {
        connections.leave(joined);
      }
    } catch (SQLException e) {
      throw failure(e);
    }
  }

  /** Runs work in a transaction of its own. */
  <T> T apart(Work<T> work) throws JobPersistenceException {
    try (var connection = connections.open()) {
      return transact(connection, work);
    } catch (SQLException e) {
      throw failure(e);
    }
  }

  void close() throws SQLException {
    connections.close();
  }

  private <T> T transact(Connection connection, Work<T> work) throws SQLException, JobPersistenceException {
    boolean autoCommit = connection.getAutoCommit();
    connection.setAutoCommit(false);
    try (Undo restore = () -> connection.setAutoCommit(autoCommit)) {
      for (int tries = 1; ; tries++) {
        try {
          var result = work.run(Session.beginning(connection, scheduler));
          connection.commit();
          return result;
        } catch (Throwable e) {
          undo(e, connection::rollback);
          if (tries == TRIES || !(e instanceof SQLException refusal && DEADLOCK.equals(refusal.getSQLState()))) {
            throw e;
          }
        }
      }
    }
  }

  /** The savepoint is set by SQL, since a container refuses JDBC's. */
  private <T> T nest(Connection connection, Work<T> work) throws SQLException, JobPersistenceException {
    var session = new Session(connection, scheduler);
    session.execute("savepoint sluice_quartz");
    try {
      var result = work.run(session);
      session.execute("release sluice_quartz");
      return result;
    } catch (Throwable e) {
      undo(e, () -> session.execute("rollback to sluice_quartz; release sluice_quartz"));
      throw e;
    }
  }

  private static void undo(Throwable cause, Undo undo) {
    try {
      undo.close();
    } catch (SQLException e) {
      cause.addSuppressed(e);
    }
  }

  private JobPersistenceException failure(SQLException cause) {
    return new JobPersistenceException("Sluice's database failed a call of the scheduler " + scheduler + ": " + cause.getMessage(), cause);
  }

  @FunctionalInterface
  private interface Undo extends AutoCloseable {
    @Override
    void close() throws SQLException;
  }
}
