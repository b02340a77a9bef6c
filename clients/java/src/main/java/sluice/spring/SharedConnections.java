package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.Objects;
import javax.sql.DataSource;
import org.springframework.context.ApplicationContext;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.jdbc.datasource.TransactionAwareDataSourceProxy;
import org.springframework.transaction.jta.JtaTransactionManager;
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
    return isInTransaction() ? DataSourceUtils.doGetConnection(source) : super.join();
  }

  @Override
  public void leave(Connection joined) throws SQLException {
    if (isInTransaction()) {
      DataSourceUtils.doReleaseConnection(joined, source);
    }
  }

  private boolean isInTransaction() {
    return TransactionSynchronizationManager.isActualTransactionActive() && (hasJta || TransactionSynchronizationManager.hasResource(source));
  }

  private static DataSource target(DataSource source) {
    return source instanceof TransactionAwareDataSourceProxy proxy ? proxy.getTargetDataSource() : source;
  }
}
