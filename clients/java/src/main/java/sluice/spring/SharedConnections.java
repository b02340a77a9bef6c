package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.Objects;
import javax.sql.DataSource;
import org.slf4j.LoggerFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.jdbc.datasource.TransactionAwareDataSourceProxy;
import org.springframework.transaction.jta.JtaTransactionManager;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** A DataSource of the application's. A call is part of the caller's transaction if that is on it, and otherwise follows it. */
final class SharedConnections extends FollowingConnections {
  private final DataSource source;
  private final boolean hasJta;

  /** The second DataSource is outside any container's transactions, and may be null. */
  SharedConnections(DataSource source, DataSource unmanaged, ApplicationContext context) {
    super(target(Objects.requireNonNullElse(unmanaged, source)));
    this.source = target(source);
    hasJta = context.getBeanNamesForType(JtaTransactionManager.class, true, false).length > 0;
  }

  @Override
  public Connection join() throws SQLException {
    if (isInTransaction() && (hasJta || TransactionSynchronizationManager.hasResource(source))) {
      // Spring also keeps a connection that was merely used during a transaction on another DataSource.
      var kept = DataSourceUtils.doGetConnection(source);
      if (!kept.getAutoCommit()) {
        if (!hasJta) {
          TransactionSynchronizationManager.registerSynchronization(new LateCalls(kept));
        }
        return kept;
      }
      leave(kept);
    }
    return super.join();
  }

  @Override
  public void leave(Connection joined) throws SQLException {
    if (DataSourceUtils.isConnectionTransactional(joined, source)) {
      DataSourceUtils.doReleaseConnection(joined, source);
    }
  }

  private static DataSource target(DataSource source) {
    return source instanceof TransactionAwareDataSourceProxy proxy ? proxy.getTargetDataSource() : source;
  }

  /**
   * Commits the calls that were made in an afterCommit, where the transaction still seems to be under way. A pool
   * without auto-commit would drop them. Spring keeps synchronizations in a set, so a transaction has one of these.
   */
  private record LateCalls(Connection connection) implements TransactionSynchronization {
    @Override
    public void afterCompletion(int status) {
      try {
        if (status == STATUS_COMMITTED && !connection.isClosed() && !connection.getAutoCommit()) {
          connection.commit();
        }
      } catch (SQLException e) {
        LoggerFactory.getLogger(SharedConnections.class).error("calls of the scheduler that came after a commit may not be stored", e);
      }
    }
  }
}
