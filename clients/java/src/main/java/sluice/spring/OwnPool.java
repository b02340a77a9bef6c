package sluice.spring;

import com.zaxxer.hikari.HikariDataSource;
import org.quartz.SchedulerConfigException;
import org.springframework.boot.context.properties.bind.BindHandler;
import org.springframework.boot.context.properties.bind.Bindable;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.context.properties.bind.handler.NoUnboundElementsBindHandler;
import org.springframework.core.env.Environment;
import org.springframework.util.ClassUtils;
import sluice.quartz.Connections;

/** The pool of {@code sluice.datasource}. It is no bean, since Spring Boot would then make none for the application. */
final class OwnPool {
  static final String URL = "sluice.datasource.url";

  private OwnPool() {}

  static Connections open(Environment environment) throws SchedulerConfigException {
    if (!environment.getRequiredProperty(URL).startsWith("jdbc:")) {
      throw new SchedulerConfigException(URL + " is not a JDBC URL: write it like jdbc:postgresql://localhost/sluice");
    }
    for (var needed : new String[] {"com.zaxxer.hikari.HikariDataSource", "org.postgresql.Driver"}) {
      if (!ClassUtils.isPresent(needed, OwnPool.class.getClassLoader())) {
        throw new SchedulerConfigException(needed + " is missing: add the dependencies com.zaxxer:HikariCP and org.postgresql:postgresql");
      }
    }
    return Hikari.open(environment);
  }

  /** Is loaded only once HikariCP is known to be there. */
  private static final class Hikari {
    static Connections open(Environment environment) {
      var pool = new HikariDataSource();
      pool.setJdbcUrl(environment.getProperty(URL));
      pool.setUsername(environment.getProperty("sluice.datasource.username"));
      pool.setPassword(environment.getProperty("sluice.datasource.password"));
      pool.setDriverClassName("org.postgresql.Driver");
      pool.setMinimumIdle(2);
      Binder.get(environment).bind("sluice.datasource.hikari", Bindable.ofInstance(pool), new NoUnboundElementsBindHandler(BindHandler.DEFAULT));
      return new FollowingConnections(pool) {
        @Override
        public void close() {
          pool.close();
        }
      };
    }
  }
}
