package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;
import javax.sql.DataSource;
import org.springframework.core.Ordered;
import org.springframework.transaction.TransactionSystemException;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import sluice.quartz.Connections;

/**
 * For a caller whose transaction is on another database. The store's writes are in a second transaction, which rolls back
 * with the caller's and commits just after it, so that no job runs before the data that it is about can be seen.
 */
class FollowingConnections implements Connections {
  private final DataSource source;

  FollowingConnections(DataSource source) {
    this.source = source;
  }

  @Override
  public Connection open() throws SQLException {
    return source.getConnection();
  }

  @Override
  public Connection join() throws SQLException {
    if (!TransactionSynchronizationManager.isActualTransactionActive() || !TransactionSynchronizationManager.isSynchronizationActive()) {
      return null;
    }
    for (var synchronization : TransactionSynchronizationManager.getSynchronizations()) {
      if (synchronization instanceof Follower follower && follower.owner.equals(this)) {
        return follower.ended ? null : follower.transaction.connection;
      }
    }
    var follower = new Follower(this, new Transaction(open()));
    TransactionSynchronizationManager.registerSynchronization(follower);
    return follower.transaction.connection;
  }

  private static final class Follower implements TransactionSynchronization {
    private final FollowingConnections owner;
    private final Transaction transaction;
    private boolean ended;

    Follower(FollowingConnections owner, Transaction transaction) {
      this.owner = owner;
      this.transaction = transaction;
    }

    @Override
    public int getOrder() {
      return Ordered.HIGHEST_PRECEDENCE;
    }

    /** Only what is thrown here reaches the caller. */
    @Override
    public void afterCommit() {
      afterCompletion(STATUS_COMMITTED);
    }

    @Override
    public void afterCompletion(int status) {
      if (ended) {
        return;
      }
      ended = true;
      try (transaction) {
        if (status == STATUS_COMMITTED) {
          transaction.connection.commit();
        }
      } catch (SQLException e) {
        throw new TransactionSystemException("the transaction has ended, but its calls of the scheduler may not be stored", e);
      }
    }
  }
}
