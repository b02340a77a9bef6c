package sluice.quartz;

import java.sql.Connection;
import java.sql.SQLException;

/** Where a {@link SluiceJobStore} gets its connections to Sluice's database. */
@FunctionalInterface
public interface Connections {
  /** Returns a connection that is in no transaction of the application's. The store commits it and closes it. */
  Connection open() throws SQLException;

  /**
   * Returns the connection of the calling thread's transaction, or null if it has none. The store neither commits it nor
   * rolls it back, and a call that fails leaves it usable. One that is in auto-commit gets a transaction for the call.
   */
  default Connection join() throws SQLException {
    return null;
  }

  /** Takes back what {@link #join} returned. */
  default void leave(Connection joined) throws SQLException {}

  /** Is called once the store has shut down and its last run has ended. */
  default void close() throws SQLException {}
}
