package sluice.spring;

import static java.util.concurrent.TimeUnit.MINUTES;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.TriggerBuilder.newTrigger;
import static org.quartz.TriggerKey.triggerKey;
import static sluice.Cluster.eventually;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.function.Consumer;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.quartz.CronTrigger;
import org.quartz.Job;
import org.quartz.JobDetail;
import org.quartz.JobExecutionContext;
import org.quartz.ObjectAlreadyExistsException;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.Trigger.TriggerState;
import org.quartz.impl.StdSchedulerFactory;
import org.springframework.boot.ApplicationRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.context.properties.bind.BindException;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.core.env.AbstractEnvironment;
import org.springframework.core.env.Environment;
import org.springframework.core.env.SimpleCommandLinePropertySource;
import org.springframework.dao.DataAccessException;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.scheduling.quartz.MethodInvokingJobDetailFactoryBean;
import org.springframework.scheduling.quartz.SchedulerFactoryBean;
import org.springframework.transaction.TransactionException;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.ClassUtils;
import sluice.Cluster;

/** .ci/clients runs this on the oldest and the newest Spring Boot. */
class SpringTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();
  private static final String NEVER = "0 0 0 1 1 ? 2098";
  private static final String ALWAYS = "* * * * * ?";
  private static final String JDBC = "spring.quartz.job-store-type=jdbc";
  private static final String H2 = "spring.datasource.url=jdbc:h2:mem:shop";
  /** Has the scheduler and the trigger of each run. */
  private static final Set<String> RUNS = ConcurrentHashMap.newKeySet();

  private final String name = "test-" + UUID.randomUUID();

  @EnableAutoConfiguration
  static class Application {}

  public static class Note implements Job {
    @Override
    public void execute(JobExecutionContext context) {
      try {
        Thread.sleep((Long) context.getMergedJobDataMap().getOrDefault("millis", 0L));
        RUNS.add(context.getScheduler().getSchedulerName() + " " + context.getTrigger().getKey().getName());
      } catch (SchedulerException | InterruptedException e) {
        throw new IllegalStateException(e);
      }
    }
  }

  private ConfigurableApplicationContext start(Consumer<GenericApplicationContext> beans, String... settings) {
    var properties = new HashMap<String, Object>();
    properties.put("sluice.quartz.enabled", true);
    properties.put("spring.main.banner-mode", "off");
    properties.put("logging.level.root", "off");
    properties.put("logging.level.sluice", "warn");
    properties.put("spring.quartz.scheduler-name", name);
    properties.put("spring.quartz.jdbc.initialize-schema", "never");
    properties.put("spring.datasource.url", CLUSTER.jdbcUrl());
    for (var setting : settings) {
      properties.put(setting.substring(0, setting.indexOf('=')), setting.substring(setting.indexOf('=') + 1));
    }
    var application = new SpringApplication(Application.class);
    application.setDefaultProperties(properties);
    application.addInitializers(context -> beans.accept((GenericApplicationContext) context));
    return application.run();
  }

  private static JobDetail job(String name) {
    return newJob(Note.class).withIdentity(name).storeDurably().build();
  }

  private static Trigger cron(String name, String cron) {
    return newTrigger().withIdentity(name).forJob("note").withSchedule(cronSchedule(cron)).build();
  }

  private static Consumer<GenericApplicationContext> beans(Trigger... triggers) {
    return context -> {
      context.registerBean("note", JobDetail.class, () -> job("note"));
      for (var trigger : triggers) {
        context.registerBean(trigger.getKey().getName(), Trigger.class, () -> trigger);
      }
    };
  }

  private static void once(Scheduler scheduler, String name) {
    try {
      scheduler.scheduleJob(job(name), newTrigger().withIdentity(name).build());
    } catch (SchedulerException e) {
      throw new IllegalStateException(e);
    }
  }

  private static String cronOf(Scheduler scheduler, String trigger) throws SchedulerException {
    return ((CronTrigger) scheduler.getTrigger(triggerKey(trigger))).getCronExpression();
  }

  private void awaitRun(String trigger) throws Exception {
    eventually(() -> RUNS.contains(name + " " + trigger));
  }

  private List<String> storedJobs() throws SQLException {
    return CLUSTER.column("select job_name from sluice.quartz_job_detail where scheduler = ? order by 1", name);
  }

  private void assertRefused(String part, Consumer<GenericApplicationContext> beans, String... settings) {
    var causes = new StringBuilder();
    for (Throwable e = assertThrows(RuntimeException.class, () -> start(beans, settings).close()); e != null; e = e.getCause()) {
      causes.append(e.getMessage()).append('\n');
    }
    assertTrue(causes.toString().contains(part), causes.toString());
  }

  private void assertWritesGoWithTheTransaction(ConfigurableApplicationContext context) throws Exception {
    var scheduler = context.getBean(Scheduler.class);
    var transactions = context.getBean(TransactionTemplate.class);
    var seenAtOnce = new ArrayList<String>();
    transactions.executeWithoutResult(
        status -> {
          once(scheduler, "rolled back");
          status.setRollbackOnly();
        });
    transactions.executeWithoutResult(
        status -> {
          once(scheduler, "committed");
          assertTrue(assertThrows(IllegalStateException.class, () -> once(scheduler, "committed")).getCause() instanceof ObjectAlreadyExistsException);
          assertEquals(List.of(), assertDoesNotThrow(this::storedJobs));
          TransactionSynchronizationManager.registerSynchronization(
              new TransactionSynchronization() {
                @Override
                public void afterCommit() {
                  once(scheduler, "later");
                }

                @Override
                public void afterCompletion(int status) { // As a TransactionalEventListener is called.
                  once(scheduler, "listener");
                  seenAtOnce.addAll(assertDoesNotThrow(SpringTest.this::storedJobs));
                }
              });
        });
    awaitRun("committed");
    awaitRun("later");
    assertTrue(seenAtOnce.contains("listener"));
    assertEquals(List.of("committed", "later", "listener"), storedJobs());
  }

  private static void cutOffTheStoresTransaction() {
    var open = "select pg_terminate_backend(pid, 60000) from pg_stat_activity where datname = current_database() and pid in"
        + " (select pid from pg_locks where relation = 'sluice.quartz_job_detail'::regclass and mode = 'RowExclusiveLock')";
    assertEquals(List.of("t"), assertDoesNotThrow(() -> CLUSTER.column(open)));
  }

  @Test
  void writesJoinTheCallersTransactionAndTheJdbcStoresPropertiesAreAccepted() throws Exception {
    var store = "spring.quartz.properties.org.quartz.jobStore.";
    try (var context =
        start(
            beans -> {}, JDBC, store + "driverDelegateClass=org.quartz.impl.jdbcjobstore.PostgreSQLDelegate", store + "isClustered=true",
            store + "class=org.springframework.scheduling.quartz.LocalDataSourceJobStore", "sluice.url=http://localhost:8080",
            "sluice.quartz.concurrency=3", "sluice.quartz.heartbeat=5", "sluice.quartz.tenants=acme", "spring.datasource.hikari.auto-commit=false")) {
      assertWritesGoWithTheTransaction(context);
      assertEquals(3, context.getBean(Scheduler.class).getMetaData().getThreadPoolSize());
      var runs = "select tenant from sluice.jobs where capability = ? and state = 'succeeded'";
      eventually(() -> CLUSTER.column(runs, "quartz:" + name).equals(List.of("acme", "acme", "acme")));
      for (int number = 1; number <= 101; number++) {
        context.getBean(Scheduler.class).scheduleJob(newJob(Copies.define(number)).build(), newTrigger().build());
      }
      eventually(() -> Copies.RAN.size() == 101);
    }
  }

  @Test
  void anApplicationOnAnotherDatabaseNamesSluices() throws Exception {
    assertRefused("name it in sluice.datasource.url (see \"If you moved from Quartz\"", beans -> {}, H2, "sluice.url=" + CLUSTER.url());
    try (var context = start(beans -> {}, H2, JDBC, "sluice.datasource.url=" + CLUSTER.jdbcUrl(), "sluice.datasource.hikari.maximum-pool-size=5")) {
      assertWritesGoWithTheTransaction(context);
    }
  }

  @Test
  void writesOnASecondDataSourceAreNeverKeptOrLostUnnoticed() throws Exception {
    var second = new DriverManagerDataSource(CLUSTER.jdbcUrl());
    var factory = new SchedulerFactoryBean();
    factory.setDataSource(second);
    factory.setAutoStartup(false);
    try (var context = start(beans -> beans.registerBean(name, SchedulerFactoryBean.class, () -> factory), H2)) {
      var scheduler = context.getBean(Scheduler.class);
      var transactions = context.getBean(TransactionTemplate.class);
      var shop = context.getBean(JdbcTemplate.class);
      shop.execute("create table orders (name text)");
      transactions.executeWithoutResult(
          status -> {
            new JdbcTemplate(second).execute("select");
            once(scheduler, "rolled back");
            status.setRollbackOnly();
          });
      Consumer<String> order =
          what -> {
            shop.update("insert into orders values (?)", what);
            once(scheduler, what);
          };
      Consumer<TransactionStatus> lostBefore =
          status -> {
            order.accept("before");
            cutOffTheStoresTransaction();
          };
      assertThrows(DataAccessException.class, () -> transactions.executeWithoutResult(lostBefore));
      Consumer<TransactionStatus> lostBetween =
          status -> {
            order.accept("between");
            TransactionSynchronizationManager.registerSynchronization(
                new TransactionSynchronization() {
                  @Override
                  public void beforeCompletion() {
                    cutOffTheStoresTransaction();
                  }
                });
          };
      var failure = assertThrows(TransactionException.class, () -> transactions.executeWithoutResult(lostBetween));
      assertTrue(failure.getMessage().contains("has committed, but"), failure.getMessage());
      assertEquals(List.of("between"), shop.queryForList("select name from orders", String.class));
      assertEquals(List.of(), storedJobs());

      transactions.executeWithoutResult(
          status -> {
            for (var kept : List.of("first", "second")) {
              var savepoint = status.createSavepoint();
              once(scheduler, "nested before " + kept);
              status.rollbackToSavepoint(savepoint);
              once(scheduler, kept);
            }
          });
      boolean toldOfSavepoints = ClassUtils.hasMethod(TransactionSynchronization.class, "savepoint", Object.class);
      assertEquals(
          toldOfSavepoints ? List.of("first", "second") : List.of("first", "nested before first", "nested before second", "second"), storedJobs());
    }
  }

  @Test
  void aSecondPoolWithoutAutoCommitLosesNoCallAndItsOwnTransactionIsNotCommittedEarly() throws Exception {
    var second = new HikariDataSource();
    second.setJdbcUrl(CLUSTER.jdbcUrl());
    second.setAutoCommit(false);
    var factory = new SchedulerFactoryBean();
    factory.setDataSource(second);
    factory.setAutoStartup(false);
    try (second;
        var context = start(beans -> beans.registerBean(name, SchedulerFactoryBean.class, () -> factory), H2)) {
      var scheduler = context.getBean(Scheduler.class);
      var onShop = context.getBean(TransactionTemplate.class);
      onShop.executeWithoutResult(
          status -> {
            new JdbcTemplate(second).execute("select");
            once(scheduler, "kept");
          });
      assertEquals(List.of("kept"), storedJobs());

      var late =
          new TransactionSynchronization() {
            @Override
            public void afterCommit() {
              once(scheduler, "after the inner");
            }
          };
      new TransactionTemplate(new DataSourceTransactionManager(second))
          .executeWithoutResult(
              outer -> {
                onShop.executeWithoutResult(inner -> once(scheduler, "inner"));
                onShop.executeWithoutResult(inner -> TransactionSynchronizationManager.registerSynchronization(late));
                outer.setRollbackOnly();
              });
      assertEquals(List.of("kept"), storedJobs());
    }
  }

  @Test
  void aNewOrChangedBeanFiresAndTheOthersKeepWhatAnAdminDid() throws Exception {
    try (var context = start(beans(cron("changed", NEVER), cron("paused", NEVER), cron("edited", NEVER), cron("gone", NEVER)), JDBC)) {
      var scheduler = context.getBean(Scheduler.class);
      scheduler.pauseTrigger(triggerKey("paused"));
      scheduler.rescheduleJob(triggerKey("edited"), cron("edited", "0 0 0 2 1 ? 2098"));
    }
    try (var context = start(beans(cron("changed", ALWAYS), cron("paused", ALWAYS), cron("edited", NEVER), cron("new", ALWAYS)), JDBC)) {
      var scheduler = context.getBean(Scheduler.class);
      awaitRun("changed");
      awaitRun("new");
      assertEquals(ALWAYS, cronOf(scheduler, "paused"));
      assertEquals(TriggerState.PAUSED, scheduler.getTriggerState(triggerKey("paused")));
      assertEquals("0 0 0 2 1 ? 2098", cronOf(scheduler, "edited"));
      assertTrue(scheduler.checkExists(triggerKey("gone")));
    }
  }

  @Test
  void anApplicationOfTheInMemoryStoreStartsAgainAndKeepsWhatItScheduled() throws Exception {
    Consumer<GenericApplicationContext> atEachStart =
        context ->
            context.registerBean(
                ApplicationRunner.class,
                () -> arguments -> context.getBean(Scheduler.class).scheduleJob(job("boot"), cron("boot", NEVER).getTriggerBuilder().forJob("boot").build()));
    try (var context = start(beans(cron("changed", NEVER), cron("gone", NEVER)).andThen(atEachStart))) {
      context.getBean(Scheduler.class).scheduleJob(cron("reminder", NEVER));
    }
    var called = new CountDownLatch(1);
    Consumer<GenericApplicationContext> method =
        context -> {
          var job = new MethodInvokingJobDetailFactoryBean();
          job.setTargetObject(called);
          job.setTargetMethod("countDown");
          job.setConcurrent(false); // Its job then persists its data, which holds a bean.
          context.registerBean("method", MethodInvokingJobDetailFactoryBean.class, () -> job);
          context.registerBean("call", Trigger.class, () -> newTrigger().withIdentity("call").forJob("method").build());
        };
    try (var context = start(beans(cron("changed", ALWAYS)).andThen(atEachStart).andThen(method))) {
      assertTrue(called.await(1, MINUTES));
      var scheduler = context.getBean(Scheduler.class);
      awaitRun("changed");
      var ends = "select state from sluice.jobs where capability = ? and schedule = 'DEFAULT.call'";
      eventually(() -> CLUSTER.column(ends, "quartz:" + name).equals(List.of("succeeded")));
      assertFalse(scheduler.checkExists(triggerKey("gone")));
      assertThrows(ObjectAlreadyExistsException.class, () -> scheduler.scheduleJob(cron("reminder", NEVER)));
    }
    assertRefused("spring.quartz.scheduler-name", beans -> {}, "spring.application.name=another");
    assertEquals(List.of("boot", "method", "note"), storedJobs());

    // These JDBC stores are empty at each start too.
    start(atEachStart, JDBC, "spring.quartz.jdbc.initialize-schema=always").close();
    start(atEachStart, JDBC, H2, "sluice.datasource.url=" + CLUSTER.jdbcUrl()).close();
    assertEquals(List.of("boot"), storedJobs());
  }

  @Test
  void eachSchedulerKeepsItsTriggersAndAJobFactoryThatIsNoBean() throws Exception {
    var made = new CopyOnWriteArrayList<String>();
    Consumer<GenericApplicationContext> two =
        context -> {
          for (var each : List.of(name, name + "-2")) {
            context.registerBean(
                each,
                SchedulerFactoryBean.class,
                () -> {
                  var factory = new SchedulerFactoryBean();
                  factory.setDataSource(context.getBean(DataSource.class));
                  factory.setJobFactory(
                      (bundle, scheduler) -> {
                        made.add(each);
                        return new Note();
                      });
                  factory.setJobDetails(job("note"));
                  factory.setTriggers(newTrigger().withIdentity("same").forJob("note").usingJobData("millis", 500L).build());
                  return factory;
                });
          }
        };
    try (var context = start(two)) {
      for (var scheduler : context.getBeansOfType(Scheduler.class).values()) {
        eventually(() -> !scheduler.getCurrentlyExecutingJobs().isEmpty() || RUNS.contains(scheduler.getSchedulerName() + " same"));
      }
    }
    assertEquals(List.of(name, name + "-2"), made.stream().sorted().toList());
    assertTrue(RUNS.containsAll(List.of(name + " same", name + "-2 same")), "a run had no grace");
  }

  private static Environment environment(String... settings) {
    var environment = new AbstractEnvironment() {};
    environment.getPropertySources().addFirst(new SimpleCommandLinePropertySource(Stream.of(settings).map("--sluice."::concat).toArray(String[]::new)));
    return environment;
  }

  @Test
  void aPropertyThatHasNoEffectIsNamedOrRefused() {
    var harmless =
        environment("url=u", "token=t", "quartz.enabled=true", "quartz.worker=w", "quartz.jobs.a.B=a.B", "quartz.concurency=3", "quartz.tenants[0]=a");
    assertEquals(List.of("a"), SluiceProperties.of(harmless).tenants());
    assertEquals(
        List.of("sluice.url", "sluice.token", "sluice.quartz.concurency", "sluice.quartz.jobs", "sluice.quartz.worker"),
        SluiceProperties.unused(harmless));
    for (var setting : List.of("quartz.jobs.report=a.B", "quartz.tenants=a,b", "quartz.grace=-1", "quartz.concurrency=0", "datasource.username=u")) {
      var refusal = assertThrows(IllegalStateException.class, () -> SluiceProperties.of(environment(setting)));
      assertTrue(refusal.getMessage().startsWith("sluice." + setting.substring(0, 10)), refusal.getMessage());
    }
    assertThrows(BindException.class, () -> OwnPool.open(environment("datasource.url=" + CLUSTER.jdbcUrl(), "datasource.hikari.size=3")));
  }

  @Test
  void aSchedulerThatWouldKeepItsOldStoreIsRefused() {
    Consumer<GenericApplicationContext> own =
        context ->
            context.registerBean(
                SchedulerFactoryBean.class,
                () -> {
                  var factory = new SchedulerFactoryBean();
                  factory.setSchedulerFactory(new StdSchedulerFactory());
                  return factory;
                });
    assertRefused("a SchedulerFactory of your own", own);
  }
}
