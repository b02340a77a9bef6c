package sluice.quartz;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Objects;
import java.util.Properties;
import java.util.Queue;
import java.util.UUID;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.impl.SchedulerRepository;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.utils.ConnectionProvider;

/** Makes schedulers from the properties that an application with a clustered JDBC store has. */
public final class Schedulers {
  private Schedulers() {}

  /** More has names and values, with "org.quartz." left out. */
  static Scheduler make(String databaseUrl, String name, String... more) throws SchedulerException {
    var source = UUID.randomUUID().toString();
    var properties = new Properties();
    properties.put("org.quartz.scheduler.instanceName", name);
    properties.put("org.quartz.scheduler.instanceId", source);
    properties.put("org.quartz.threadPool.threadCount", "4");
    properties.put("org.quartz.jobStore.class", SluiceJobStore.class.getName());
    properties.put("org.quartz.jobStore.driverDelegateClass", "org.quartz.impl.jdbcjobstore.PostgreSQLDelegate");
    properties.put("org.quartz.jobStore.isClustered", "true");
    properties.put("org.quartz.jobStore.dataSource", source);
    properties.put("org.quartz.dataSource." + source + ".connectionProvider.class", Pool.class.getName());
    properties.put("org.quartz.dataSource." + source + ".url", databaseUrl);
    for (int i = 0; i < more.length; i += 2) {
      properties.put("org.quartz." + more[i], more[i + 1]);
    }
    var scheduler = new StdSchedulerFactory(properties).getScheduler();
    SchedulerRepository.getInstance().remove(name); // Another of the same name is then another instance.
    return scheduler;
  }

  static Connection connect(String databaseUrl) throws SQLException {
    var url = URI.create(databaseUrl);
    var login = Objects.requireNonNullElse(url.getUserInfo(), "postgres").split(":", 2);
    var host = url.getRawAuthority().replaceFirst(".*@", "");
    return DriverManager.getConnection("jdbc:postgresql://" + host + url.getPath(), login[0], login.length == 2 ? login[1] : "");
  }

  /** The least of a connection pool. */
  public static final class Pool implements ConnectionProvider {
    private final Queue<Connection> idle = new ConcurrentLinkedQueue<>();
    private String url;

    public void setUrl(String url) {
      this.url = url;
    }

    @Override
    public void initialize() {}

    @Override
    public Connection getConnection() throws SQLException {
      var kept = idle.poll();
      var real = kept == null || kept.isClosed() ? connect(url) : kept;
      return (Connection)
          Proxy.newProxyInstance(
              getClass().getClassLoader(),
              new Class<?>[] {Connection.class},
              (proxy, method, arguments) -> {
                try {
                  return method.getName().equals("close") ? idle.add(real) : method.invoke(real, arguments);
                } catch (InvocationTargetException e) {
                  throw e.getCause();
                }
              });
    }

    @Override
    public void shutdown() throws SQLException {
      for (var connection : idle) {
        connection.close();
      }
    }
  }
}
