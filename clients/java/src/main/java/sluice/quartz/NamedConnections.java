package sluice.quartz;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.Map;
import org.quartz.SchedulerConfigException;
import org.quartz.utils.ConnectionProvider;
import org.quartz.utils.DBConnectionManager;

/** The data sources that Quartz's properties define. With two, as JobStoreCMT has, the first joins the container's transaction. */
final class NamedConnections implements Connections {
  private final ConnectionProvider managed;
  private final ConnectionProvider own;

  NamedConnections(String dataSource, String nonManaged) throws SchedulerConfigException {
    managed = nonManaged == null ? null : provider(dataSource);
    own = provider(nonManaged == null ? dataSource : nonManaged);
  }

  @Override
  public Connection open() throws SQLException {
    return own.getConnection();
  }

  @Override
  public Connection join() throws SQLException {
    return managed == null ? null : managed.getConnection();
  }

  @Override
  public void leave(Connection joined) throws SQLException {
    joined.close();
  }

  @Override
  public void close() throws SQLException {
    own.shutdown();
    if (managed != null) {
      managed.shutdown();
    }
  }

  /** Quartz's manager goes by name, and a new scheduler takes the name over while the last run of an old one may still be going. */
  private static ConnectionProvider provider(String name) throws SchedulerConfigException {
    var providers = (Map<?, ?>) Internals.read(DBConnectionManager.class, "providers", DBConnectionManager.getInstance());
    if (providers.get(name) instanceof ConnectionProvider provider) {
      return provider;
    }
    throw new SchedulerConfigException("there is no data source named " + name + ": define it under org.quartz.dataSource." + name);
  }
}
