package sluice.spring;

import static org.quartz.impl.StdSchedulerFactory.PROP_JOB_STORE_CLASS;
import static org.quartz.impl.StdSchedulerFactory.PROP_SCHED_INTERRUPT_JOBS_ON_SHUTDOWN;
import static org.quartz.impl.StdSchedulerFactory.PROP_THREAD_POOL_CLASS;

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

  private boolean inMemory;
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
    inMemory = quartz.getProperty(PROP_JOB_STORE_CLASS, RAMJobStore.class.getName()).strip().equals(RAMJobStore.class.getName());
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

  boolean wasInMemory() {
    return inMemory;
  }

  /** Returns the way to Sluice's database, or null if Quartz's own properties define one. */
  Connections connect(SpringJobStore store) throws SchedulerConfigException {
    this.store = store;
    if (context.getEnvironment().containsProperty(OwnPool.URL)) {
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
      store.transact(connection -> new Declarations(made, connection, context, bean, inMemory).apply());
    } catch (SchedulerException | RuntimeException e) {
      made.shutdown();
      throw e;
    }
    scheduler = made;
    return made;
  }

  void started() {
    if (store != null) {
      store.started();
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
