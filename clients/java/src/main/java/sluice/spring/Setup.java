package sluice.spring;

import static org.quartz.impl.StdSchedulerFactory.PROP_JOB_STORE_CLASS;
import static org.quartz.impl.StdSchedulerFactory.PROP_SCHED_INTERRUPT_JOBS_ON_SHUTDOWN;
import static org.quartz.impl.StdSchedulerFactory.PROP_THREAD_POOL_CLASS;

import java.sql.SQLException;
import java.time.Duration;
import java.util.Objects;
import java.util.Properties;
import javax.sql.DataSource;
import org.quartz.Scheduler;
import org.quartz.SchedulerConfigException;
import org.quartz.SchedulerException;
import org.quartz.simpl.RAMJobStore;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.PropertyAccessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.ApplicationContext;
import org.springframework.scheduling.quartz.LocalTaskExecutorThreadPool;
import org.springframework.scheduling.quartz.SchedulerFactoryBean;
import sluice.quartz.Connections;

/** One scheduler's way from the store that the application has configured to Sluice's. */
final class Setup {
  private static final Logger LOG = LoggerFactory.getLogger(Setup.class);
  private static final String STORE = "org.quartz.jobStore.";
  private static final Duration GRACE = Duration.ofSeconds(25);
  private static final long LOOK_EVERY_MILLIS = 20;

  private final ApplicationContext context;
  private final ConfigurableListableBeanFactory beans;
  private final SluiceProperties sluice;
  /** The fields of its SchedulerFactoryBean. */
  private final PropertyAccessor bean;

  /** The configured store would be empty at each start. */
  private boolean forgetful;

  private boolean namesDataSource;
  private Duration grace;
  private SpringJobStore store;
  private volatile Scheduler scheduler;

  Setup(ApplicationContext context, SluiceProperties sluice, PropertyAccessor bean) {
    this.context = context;
    beans = (ConfigurableListableBeanFactory) context.getAutowireCapableBeanFactory();
    this.sluice = sluice;
    this.bean = bean;
  }

  Properties configure(Properties quartz) throws SchedulerConfigException {
    boolean inMemory = quartz.getProperty(PROP_JOB_STORE_CLASS, RAMJobStore.class.getName()).strip().equals(RAMJobStore.class.getName());
    forgetful = inMemory || dropsItsTables() || hasDatabaseInMemory();
    namesDataSource = quartz.containsKey(STORE + "dataSource");
    quartz.setProperty(PROP_JOB_STORE_CLASS, SpringJobStore.class.getName());
    if (inMemory) {
      quartz.putIfAbsent(STORE + "misfireThreshold", "5000"); // As RAMJobStore has it.
    }
    if (sluice.concurrency() != null) {
      if (LocalTaskExecutorThreadPool.class.getName().equals(quartz.getProperty(PROP_THREAD_POOL_CLASS))) {
        throw new SchedulerConfigException("sluice.quartz.concurrency is set, and the scheduler has a task executor: size that instead");
      }
      quartz.setProperty(SchedulerFactoryBean.PROP_THREAD_COUNT, sluice.concurrency().toString());
    }
    if (sluice.heartbeat() != null) {
      quartz.remove(STORE + "clusterCheckinInterval");
      quartz.setProperty(STORE + "heartbeat", Long.toString(sluice.heartbeat().toMillis()));
    }
    sluice.tenants().forEach(tenant -> quartz.setProperty(STORE + "tenant", tenant));
    boolean choosesShutdown =
        Boolean.TRUE.equals(bean.getPropertyValue("waitForJobsToCompleteOnShutdown"))
            || Boolean.parseBoolean(quartz.getProperty(PROP_SCHED_INTERRUPT_JOBS_ON_SHUTDOWN));
    grace = Objects.requireNonNullElse(sluice.grace(), choosesShutdown ? Duration.ZERO : GRACE);
    return quartz;
  }

  ConfigurableListableBeanFactory beans() {
    return beans;
  }

  boolean wasForgetful() {
    return forgetful;
  }

  /** Quartz's own script drops its tables before it creates them. */
  private boolean dropsItsTables() {
    var environment = context.getEnvironment();
    return "jdbc".equalsIgnoreCase(environment.getProperty("spring.quartz.job-store-type"))
        && "always".equalsIgnoreCase(environment.getProperty("spring.quartz.jdbc.initialize-schema"))
        && !environment.containsProperty("spring.quartz.jdbc.schema");
  }

  private boolean hasDatabaseInMemory() throws SchedulerConfigException {
    if (hasOwnPool() && bean.getPropertyValue("dataSource") instanceof DataSource source) {
      try (var connection = source.getConnection()) {
        return String.valueOf(connection.getMetaData().getURL()).matches("jdbc:(h2|hsqldb|derby):mem.*");
      } catch (SQLException e) {
        throw new SchedulerConfigException("the scheduler's DataSource cannot be reached: " + e.getMessage(), e);
      }
    }
    return false;
  }

  private boolean hasOwnPool() {
    return context.getEnvironment().containsProperty(OwnPool.URL);
  }

  /** To migrate the application's database would be the wrong way out if the nodes have another, so that comes first. */
  SchedulerConfigException explain(SchedulerConfigException refusal) {
    if (store == null || hasOwnPool()) {
      return refusal;
    }
    return new SchedulerConfigException(
        "a scheduler needs JDBC to the database of Sluice's nodes, and does not use sluice.url or sluice.token. If that is not the application's"
            + " database, name it in " + OwnPool.URL + " (" + SluiceProperties.UPGRADE + "). If it is: " + refusal.getMessage(),
        refusal.getCause());
  }

  /** Returns the way to Sluice's database, or null if Quartz's own properties define one. */
  Connections connect(SpringJobStore store) throws SchedulerConfigException {
    this.store = store;
    if (hasOwnPool()) {
      return OwnPool.open(context.getEnvironment());
    }
    var source = SchedulerFactoryBean.getConfigTimeDataSource();
    if (source == null && namesDataSource) {
      return null;
    }
    if (source == null) {
      source = context.getBeanProvider(DataSource.class).getIfUnique();
    }
    if (source == null) {
      throw new SchedulerConfigException("the application has no DataSource, or several and no primary one");
    }
    return new SharedConnections(source, SchedulerFactoryBean.getConfigTimeNonTransactionalDataSource(), context);
  }

  /** Brings the store in line with the beans that have changed. Spring then adds those that are new. */
  Scheduler adopt(Scheduler made) throws SchedulerException {
    if (store == null) {
      return made; // Another scheduler has its name, which Spring refuses.
    }
    try {
      store.transact(connection -> new Declarations(made, connection, context, bean, forgetful).apply());
    } catch (SchedulerException | RuntimeException e) {
      made.shutdown();
      throw e;
    }
    scheduler = made;
    return made;
  }

  void started() {
    if (scheduler == null) {
      return;
    }
    store.started();
    try {
      if (Boolean.FALSE.equals(bean.getPropertyValue("autoStartup")) && !scheduler.isStarted()) {
        LOG.warn("the scheduler {} runs no job here until it is started: turn auto-startup on, or call Scheduler.start", scheduler.getSchedulerName());
      }
    } catch (SchedulerException e) {
      LOG.warn("the scheduler does not say whether it has started", e);
    }
  }

  void drain(long sinceNanos) throws InterruptedException {
    try {
      if (scheduler == null || scheduler.isShutdown()) {
        return;
      }
      scheduler.standby();
      while (!scheduler.getCurrentlyExecutingJobs().isEmpty() && System.nanoTime() - sinceNanos < grace.toNanos()) {
        Thread.sleep(LOOK_EVERY_MILLIS);
      }
    } catch (SchedulerException e) {
      LOG.warn("the scheduler's runs get no grace", e);
    }
  }
}
