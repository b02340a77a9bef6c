package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.Objects;
import javax.sql.DataSource;
import org.slf4j.LoggerFactory;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.context.ApplicationContext;
import org.springframework.jdbc.datasource.ConnectionHolder;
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
    if (isInTransaction() && (hasJta || isManaged())) {
      var kept = DataSourceUtils.doGetConnection(source);
      try {
        if (!kept.getAutoCommit()) {
          if (!hasJta) {
            LateCalls.watch(kept);
          }
          return kept;
        }
      } catch (SQLException e) {
        leave(kept);
        throw e;
      }
      leave(kept);
    }
    return super.join();
  }

  /**
   * Says whether a transaction manager has a connection of the DataSource. Spring also keeps one that was merely used during
   * a transaction on another, and never commits it. JDBC's manager marks its own as active, and JPA's leaves its own unsynchronized.
   */
  private boolean isManaged() {
    return TransactionSynchronizationManager.getResource(source) instanceof ConnectionHolder holder
        && (!holder.isSynchronizedWithTransaction() || Boolean.TRUE.equals(new DirectFieldAccessor(holder).getPropertyValue("transactionActive")));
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
   * without auto-commit would drop them. It commits nothing else, since the transaction that ends may be one on another
   * DataSource, inside that of the connection.
   */
  private static final class LateCalls implements TransactionSynchronization {
    private final Connection connection;
    private final boolean followWrites;
    private boolean inTime;

    private LateCalls(Connection connection) throws SQLException {
      this.connection = connection;
      try (var statement = connection.createStatement();
          var row = statement.executeQuery("select pg_current_xact_id_if_assigned() is not null")) {
        followWrites = row.next() && row.getBoolean(1);
      }
    }

    static void watch(Connection connection) throws SQLException {
      for (var each : TransactionSynchronizationManager.getSynchronizations()) {
        if (each instanceof LateCalls calls && calls.connection.equals(connection) && !calls.inTime) {
          return;
        }
      }
      TransactionSynchronizationManager.registerSynchronization(new LateCalls(connection));
    }

    @Override
    public void beforeCompletion() {
      inTime = true;
    }

    @Override
    public void afterCompletion(int status) {
      try {
        if (status == STATUS_COMMITTED && !inTime && !followWrites && !connection.isClosed() && !connection.getAutoCommit()) {
          connection.commit();
        }
      } catch (SQLException e) {
        LoggerFactory.getLogger(SharedConnections.class).error("calls of the scheduler that came after a commit may not be stored", e);
      }
    }
  }
}
