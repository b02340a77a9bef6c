package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.util.HashMap;
import java.util.Map;
import javax.sql.DataSource;
import org.slf4j.LoggerFactory;
import org.springframework.core.Ordered;
import org.springframework.dao.DataAccessResourceFailureException;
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
    if (!isInTransaction()) {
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

  /** Is false in a TransactionalEventListener, whose transaction has ended and would commit nothing more. */
  static boolean isInTransaction() {
    return TransactionSynchronizationManager.isActualTransactionActive() && TransactionSynchronizationManager.isSynchronizationActive();
  }

  private static final class Follower implements TransactionSynchronization {
    private final FollowingConnections owner;
    private final Transaction transaction;
    /** Has one of its own for each of the caller's. */
    private final Map<Object, Savepoint> savepoints = new HashMap<>();

    private boolean ended;

    Follower(FollowingConnections owner, Transaction transaction) {
      this.owner = owner;
      this.transaction = transaction;
    }

    @Override
    public int getOrder() {
      return Ordered.HIGHEST_PRECEDENCE;
    }

    /** Spring tells of a nested transaction from 6.2 on. */
    @Override
    public void savepoint(Object callers) {
      try {
        savepoints.put(callers, transaction.connection.setSavepoint());
      } catch (SQLException e) {
        throw lost(e);
      }
    }

    @Override
    public void savepointRollback(Object callers) {
      try {
        if (savepoints.containsKey(callers)) {
          transaction.connection.rollback(savepoints.get(callers));
        } else { // It is older than the first call of the scheduler.
          transaction.restart();
        }
      } catch (SQLException e) {
        throw lost(e);
      }
    }

    /** Has the caller roll back, while it still can, if the connection has been lost since its calls. */
    @Override
    public void beforeCommit(boolean readOnly) {
      try {
        transaction.execute("select");
      } catch (SQLException e) {
        throw lost(e);
      }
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
        if (status == STATUS_COMMITTED) {
          var message = "the transaction has committed, but its calls of the scheduler may not be stored: look, and repeat them";
          LoggerFactory.getLogger(FollowingConnections.class).error(message, e);
          throw new TransactionSystemException(message, e);
        }
      }
    }

    /** Is no TransactionException, which Spring would take for a failed commit, and not roll back. */
    private static RuntimeException lost(SQLException cause) {
      return new DataAccessResourceFailureException("Sluice's database has lost this transaction's calls of the scheduler: repeat it", cause);
    }
  }
}
