package sluice.quartz;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.quartz.utils.DBConnectionManager;

/** The data sources that Quartz's properties define. With two, as JobStoreCMT has, the first joins the container's transaction. */
final class NamedConnections implements Connections {
  /** A new scheduler takes over its data source's name, and one whose last run ends later must not close that. */
  private static final Map<String, NamedConnections> OWNERS = new ConcurrentHashMap<>();

  private final String managed;
  private final String own;

  NamedConnections(String dataSource, String nonManaged) {
    managed = nonManaged == null ? null : dataSource;
    own = nonManaged == null ? dataSource : nonManaged;
    OWNERS.put(own, this);
  }

  @Override
  public Connection open() throws SQLException {
    return DBConnectionManager.getInstance().getConnection(own);
  }

  @Override
  public Connection join() throws SQLException {
    return managed == null ? null : DBConnectionManager.getInstance().getConnection(managed);
  }

  @Override
  public void leave(Connection joined) throws SQLException {
    joined.close();
  }

  @Override
  public void close() throws SQLException {
    if (OWNERS.remove(own, this)) {
      DBConnectionManager.getInstance().shutdown(own);
      if (managed != null) {
        DBConnectionManager.getInstance().shutdown(managed);
      }
    }
  }
}
