package sluice.quartz;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.SimpleScheduleBuilder.repeatSecondlyForever;
import static org.quartz.SimpleScheduleBuilder.simpleSchedule;
import static org.quartz.TriggerBuilder.newTrigger;
import static sluice.Cluster.eventually;

import java.net.HttpURLConnection;
import java.net.URI;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Date;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.quartz.CronScheduleBuilder;
import org.quartz.DisallowConcurrentExecution;
import org.quartz.InterruptableJob;
import org.quartz.JobDataMap;
import org.quartz.JobDetail;
import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.ObjectAlreadyExistsException;
import org.quartz.PersistJobDataAfterExecution;
import org.quartz.Scheduler;
import org.quartz.SchedulerConfigException;
import org.quartz.SchedulerException;
import org.quartz.SimpleScheduleBuilder;
import org.quartz.Trigger;
import org.quartz.Trigger.TriggerState;
import org.quartz.TriggerKey;
import org.quartz.impl.JobDetailImpl;
import org.quartz.impl.triggers.SimpleTriggerImpl;
import org.quartz.listeners.JobListenerSupport;
import org.quartz.listeners.TriggerListenerSupport;
import org.quartz.utils.DBConnectionManager;
import org.slf4j.LoggerFactory;
import sluice.Cluster;

class SluiceJobStoreTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();
  private static final JobKey JOB = new JobKey("job");
  private static final TriggerKey TRIGGER = new TriggerKey("trigger");
  private static final ThreadLocal<Connection> TRANSACTION = new ThreadLocal<>();
  private static volatile Body body;
  private static volatile CountDownLatch interrupted;

  private final String name = UUID.randomUUID().toString();
  private final List<Scheduler> schedulers = new ArrayList<>();
  private final List<Object> seen = new CopyOnWriteArrayList<>();
  private final CountDownLatch gate = new CountDownLatch(1);
  private Scheduler scheduler;

  private interface Body {
    void run(JobExecutionContext context) throws Exception;
  }

  public static class Any implements InterruptableJob {
    @Override
    public void execute(JobExecutionContext context) throws JobExecutionException {
      try {
        body.run(context);
      } catch (JobExecutionException | RuntimeException e) {
        throw e;
      } catch (Exception e) {
        throw new JobExecutionException(e);
      }
    }

    @Override
    public void interrupt() {
      interrupted.countDown();
    }
  }

  @DisallowConcurrentExecution
  @PersistJobDataAfterExecution
  public static final class Stateful extends Any {}

  public static final class Joining extends SluiceJobStore {
    @Override
    protected Connections connections() throws SchedulerConfigException {
      var own = super.connections();
      return new Connections() {
        @Override
        public Connection open() throws SQLException {
          return own.open();
        }

        @Override
        public Connection join() {
          return TRANSACTION.get();
        }
      };
    }
  }

  @BeforeEach
  void make() throws Exception {
    interrupted = new CountDownLatch(1);
    body = context -> seen.add(context.getTrigger().getKey().getName());
    scheduler = instance();
  }

  @AfterEach
  void shutDown() throws Exception {
    gate.countDown();
    for (var each : schedulers) {
      each.shutdown(true);
    }
  }

  @Test
  void oneShotsRunOnceOverTwoInstancesAndLeaveOnlyTheirJobs() throws Exception {
    for (int i = 0; i < 100; i++) {
      scheduler.scheduleJob(newJob(Any.class).usingJobData("order", i).build(), newTrigger().withIdentity("t" + i).build());
    }
    instance().start();
    scheduler.start();
    awaitJobs("succeeded", 100);
    assertEquals(100, seen.size());
    assertEquals(100, new HashSet<>(seen).size());
    assertEquals(List.of("7"), jobs("input #>> '{data,order}'", "schedule = 'DEFAULT.t7'"));
    assertNothingLeft();
  }

  @Test
  void aJobThatThrowsIsFaultedAndCanBeReplayedInTheDashboardAfterItsTriggerIsGone() throws Exception {
    var id = UUID.randomUUID();
    body = context -> {
      LoggerFactory.getLogger(Any.class).info("saving");
      throw new IllegalStateException("no \0 disk");
    };
    scheduler.scheduleJob(job(Any.class), newTrigger().usingJobData(new JobDataMap(Map.of("id", id, "odd\0", "\ud800\""))).build());
    scheduler.start();
    awaitJobs("faulted", 1);
    assertTrue(jobs("reason", "true").get(0).contains("IllegalStateException: no \ufffd disk"));
    assertFalse(scheduler.checkExists(JOB));
    var log = CLUSTER.column("select message from sluice.logs where job_id = ?::bigint order by id", jobs("id", "true").get(0));
    assertEquals(List.of(2, "saving"), List.of(log.size(), log.get(0)));
    assertTrue(log.get(1).contains("Any.execute"), log.get(1));

    body = context -> seen.add(context.getMergedJobDataMap().get("id"));
    var button = (HttpURLConnection) URI.create(CLUSTER.url() + "/jobs/replay").toURL().openConnection();
    button.setRequestProperty("Authorization", "Bearer " + Cluster.TOKEN);
    button.setInstanceFollowRedirects(false);
    button.setDoOutput(true);
    button.getOutputStream().write(("id=" + jobs("id", "true").get(0)).getBytes(UTF_8));
    assertEquals(HttpURLConnection.HTTP_SEE_OTHER, button.getResponseCode());
    awaitJobs("succeeded", 1);
    assertEquals(List.of(id), seen);
    assertNothingLeft();
  }

  @Test
  void aStatefulJobCountsInOrderOverTwoInstancesThoughItWasStoredWithoutTheAnnotations() throws Exception {
    body = context -> {
      var data = context.getJobDetail().getJobDataMap();
      seen.add(data.getInt("invoice"));
      data.put("invoice", data.getInt("invoice") + 1);
    };
    scheduler.addJob(newJob(Any.class).withIdentity(JOB).storeDurably().usingJobData("invoice", 0).build(), false);
    CLUSTER.column("update sluice.quartz_job_detail set job_class = ? where scheduler = ? returning 1", Stateful.class.getName(), name);
    var expected = new ArrayList<Object>();
    for (int i = 0; i < 40; i++) {
      scheduler.triggerJob(JOB);
      expected.add(i);
    }
    instance().start();
    scheduler.start();
    awaitJobs("succeeded", 40);
    assertEquals(expected, seen);
  }

  @Test
  void aCancelInterruptsTheRunWhichBlocksItsJobUntilItReturns() throws Exception {
    body = context -> {
      seen.add("began");
      gate.await();
    };
    scheduler.scheduleJob(job(Stateful.class), trigger(repeatSecondlyForever(), 0));
    scheduler.start();
    eventually(() -> seen.size() == 1);
    jobs("sluice.cancel(id)", "true");
    eventually(() -> interrupted.getCount() == 0);
    assertEquals(TriggerState.BLOCKED, scheduler.getTriggerState(TRIGGER));
    assertEquals(List.of("cancelled"), jobs("state", "true"));
    gate.countDown();
    eventually(() -> !jobs("id", "state = 'succeeded'").isEmpty());
  }

  @Test
  void slotsThatPassWhileTheApplicationIsAwayOrPausedAreMisfires() throws Exception {
    scheduler.getListenerManager().addTriggerListener(new Hearing() {
      @Override
      public void triggerMisfired(Trigger trigger) {
        seen.add("missed " + trigger.getKey().getName());
      }
    });
    var start = new Date(System.currentTimeMillis() - 80_000);
    var end = new Date(start.getTime() + 70_000);
    scheduler.addJob(newJob(Any.class).withIdentity(JOB).storeDurably().build(), false);
    var each = newTrigger().forJob(JOB).startAt(start);
    scheduler.scheduleJob(each.withIdentity("once").withSchedule(simpleSchedule()).build());
    scheduler.scheduleJob(each.withIdentity("paused").withSchedule(simpleSchedule().withMisfireHandlingInstructionNextWithRemainingCount()).build());
    scheduler.pauseTrigger(new TriggerKey("paused"));
    var cron = CronScheduleBuilder.cronSchedule("* * * * * ?").withMisfireHandlingInstructionDoNothing();
    scheduler.scheduleJob(newTrigger().forJob(JOB).startAt(start).endAt(end).withIdentity("nothing").withSchedule(cron).build());
    scheduler.start();
    awaitJobs("succeeded", 1);
    scheduler.resumeTrigger(new TriggerKey("paused"));
    assertEquals(TriggerState.COMPLETE, scheduler.getTriggerState(new TriggerKey("paused")));
    assertEquals(Set.of("missed once", "once", "missed nothing", "missed paused"), new HashSet<>(seen));
    assertEquals(4, seen.size());

    CLUSTER.column("update sluice.quartz_trigger set spent_at = spent_at - interval '1 minute' where scheduler = ? returning 1", name);
    eventually(() -> scheduler.getTriggersOfJob(JOB).isEmpty());
  }

  @Test
  void aRefireIsOneJobAndAJobMayUnscheduleItself() throws Exception {
    body = context -> {
      seen.add(context.getRefireCount());
      var thrown = new JobExecutionException("not yet", context.getRefireCount() < 2);
      thrown.setUnscheduleAllTriggers(context.getRefireCount() == 2);
      throw thrown;
    };
    scheduler.scheduleJob(job(Stateful.class), trigger(repeatSecondlyForever(), 0));
    scheduler.start();
    awaitJobs("faulted", 1);
    assertEquals(List.of(0, 1, 2), seen);
    assertEquals(TriggerState.COMPLETE, scheduler.getTriggerState(TRIGGER));
  }

  @Test
  void aOneShotThatItsJobReschedulesStays() throws Exception {
    body = context -> context.getScheduler().rescheduleJob(TRIGGER, trigger(simpleSchedule(), 3_600_000));
    scheduler.scheduleJob(job(Any.class), trigger(simpleSchedule(), 0));
    scheduler.start();
    awaitJobs("succeeded", 1);
    assertEquals(TriggerState.NORMAL, scheduler.getTriggerState(TRIGGER));
  }

  @Test
  void aVetoSucceedsAndAListenerThatThrowsFaultsTheRunAndBlocksNothing() throws Exception {
    var first = new AtomicBoolean(true);
    scheduler.getListenerManager().addTriggerListener(new Hearing() {
      @Override
      public boolean vetoJobExecution(Trigger trigger, JobExecutionContext context) {
        return !first.getAndSet(false);
      }
    });
    scheduler.getListenerManager().addJobListener(new JobListenerSupport() {
      @Override
      public String getName() {
        return "broken";
      }

      @Override
      public void jobToBeExecuted(JobExecutionContext context) {
        throw new IllegalStateException("a broken listener");
      }
    });
    scheduler.scheduleJob(job(Stateful.class), trigger(simpleSchedule().withIntervalInMilliseconds(1).withRepeatCount(1), 0));
    scheduler.start();
    awaitJobs("succeeded", 1);
    assertEquals(List.of("{\"vetoed\": true}"), jobs("output", "state = 'succeeded'"));
    assertTrue(jobs("reason", "state = 'faulted'").get(0).contains("a broken listener"));
    assertEquals(List.of(), seen);
  }

  @Test
  void aTriggerWhoseClassIsGoneIsInErrorUntilItIsReset() throws Exception {
    scheduler.scheduleJob(job(Any.class), trigger(simpleSchedule(), 0));
    CLUSTER.column("update sluice.quartz_job_detail set job_class = 'com.example.Gone' where scheduler = ? returning 1", name);
    scheduler.start();
    eventually(() -> scheduler.getTriggerState(TRIGGER) == TriggerState.ERROR);
    scheduler.addJob(job(Any.class), true, true);
    scheduler.resetTriggerFromErrorState(TRIGGER);
    awaitJobs("succeeded", 1);
  }

  @Test
  void whatCannotBeKeptThrowsAndStoresNothing() throws Exception {
    var custom = new SimpleTriggerImpl() {};
    custom.setKey(TRIGGER);
    custom.setStartTime(new Date());
    assertTrue(assertThrows(JobPersistenceException.class, () -> scheduler.scheduleJob(job(Any.class), custom)).getMessage().contains("cannot store"));
    var unserializable = newTrigger().usingJobData(new JobDataMap(Map.of("lock", new Object()))).build();
    assertThrows(JobPersistenceException.class, () -> scheduler.scheduleJob(job(Any.class), unserializable));
    var classless = new JobDetailImpl();
    classless.setKey(JOB);
    assertTrue(assertThrows(JobPersistenceException.class, () -> scheduler.addJob(classless, false, true)).getMessage().contains("has no class"));
    assertNothingLeft();
  }

  @Test
  void writesJoinTheCallersTransactionWhichADuplicateDoesNotAbort() throws Exception {
    var joining = instance("jobStore.class", Joining.class.getName());
    try (var connection = CLUSTER.connect()) {
      connection.setAutoCommit(false);
      TRANSACTION.set(connection);
      joining.scheduleJob(job(Any.class), trigger(simpleSchedule(), 0));
      connection.rollback();
      joining.scheduleJob(job(Any.class), trigger(simpleSchedule(), 0));
      var other = newJob(Any.class).build();
      assertThrows(ObjectAlreadyExistsException.class, () -> joining.scheduleJob(other, trigger(simpleSchedule(), 0)));
      assertNull(scheduler.getJobDetail(JOB));
      connection.commit();
      assertTrue(scheduler.checkExists(TRIGGER));
      assertFalse(scheduler.checkExists(other.getKey()));
    } finally {
      TRANSACTION.remove();
    }
  }

  @Test
  void anOpenTransactionThatHoldsOneTriggerHoldsUpNoOther() throws Exception {
    body = context -> {
      seen.add("began");
      gate.await();
    };
    scheduler.scheduleJob(job(Any.class), trigger(simpleSchedule(), 0));
    scheduler.start();
    eventually(() -> seen.size() == 1);
    try (var connection = CLUSTER.connect();
        var statement = connection.createStatement()) {
      connection.setAutoCommit(false);
      statement.execute("select from sluice.quartz_trigger where scheduler = '" + name + "' for update");
      gate.countDown();
      scheduler.scheduleJob(newJob(Any.class).build(), newTrigger().build());
      awaitJobs("succeeded", 1);
    }
    awaitJobs("succeeded", 2);
    assertNothingLeft();
  }

  @Test
  void anInstanceFiresOnlyWhatItHasThreadsForSoACrashLosesNoMore() throws Exception {
    var quick = new AtomicInteger(100);
    body = context -> {
      if (quick.getAndDecrement() <= 0) {
        gate.await();
      }
    };
    scheduler.scheduleJob(job(Any.class), oneShots(200, 0, simpleSchedule()), false);
    scheduler.start();
    eventually(() -> quick.get() == -4);
    assertEquals(104, jobs("id", "true").size());
    assertEquals(4, jobs("id", "state <> 'succeeded'").size());
  }

  @Test
  void theTriggersOfABlockedJobWaitOutOfTheWayAndThenFireInOrder() throws Exception {
    body = context -> {
      if (context.getJobInstance() instanceof Stateful) {
        seen.add(context.getScheduledFireTime());
        gate.await();
      }
    };
    var triggers = oneShots(30, 1000, simpleSchedule().withMisfireHandlingInstructionIgnoreMisfires());
    scheduler.scheduleJob(job(Stateful.class), triggers, false);
    scheduler.scheduleJob(newJob(Any.class).build(), newTrigger().build());
    scheduler.start();
    awaitJobs("succeeded", 1);
    assertEquals(List.of(), CLUSTER.column("select 1 from sluice.lock_due_triggers(?, 0, ?, 1)", name, Long.MAX_VALUE));

    var inOrder = new ArrayList<>(triggers.stream().sorted(Comparator.comparing(Trigger::getStartTime)).toList());
    var second = inOrder.remove(1).getKey();
    assertEquals(TriggerState.BLOCKED, scheduler.getTriggerState(second));
    scheduler.pauseTrigger(second);
    gate.countDown();
    awaitJobs("succeeded", 30);
    assertEquals(inOrder.stream().map(Trigger::getStartTime).toList(), seen);
    scheduler.resumeTrigger(second);
    awaitJobs("succeeded", 31);
    assertNothingLeft();
  }

  @Test
  void aTriggerThatIsOnTimeDoesNotWaitForABurstOfMisfires() throws Exception {
    scheduler.scheduleJob(job(Any.class), oneShots(60, 3_600_000, simpleSchedule()), false);
    scheduler.scheduleJob(newTrigger().withIdentity(TRIGGER).forJob(JOB).build());
    scheduler.start();
    awaitJobs("succeeded", 61);
    assertEquals(4, jobs("schedule", "true order by id").indexOf(TRIGGER.toString()));
  }

  @Test
  void aMisfireWhoseJobAnOpenTransactionHoldsHoldsUpNoOther() throws Exception {
    scheduler.scheduleJob(job(Any.class), trigger(simpleSchedule(), -3_600_000));
    try (var connection = CLUSTER.connect();
        var statement = connection.createStatement()) {
      connection.setAutoCommit(false);
      statement.execute("select from sluice.quartz_job_detail where scheduler = '" + name + "' for update");
      scheduler.scheduleJob(newJob(Any.class).build(), newTrigger().build());
      scheduler.start();
      awaitJobs("succeeded", 1);
    }
    awaitJobs("succeeded", 2);
  }

  @Test
  void aNameIsRefusedUnderASecondTablePrefix() throws Exception {
    instance("jobStore.tablePrefix", "public.QRTZ_");
    var refusal = assertThrows(SchedulerException.class, () -> instance("jobStore.tablePrefix", "REPORTS_")).getMessage();
    assertTrue(refusal.contains("reports_") && refusal.contains("instanceName"), refusal);
  }

  @Test
  void nothingIsDueWhileTheCapabilityIsPaused() throws Exception {
    CLUSTER.column("select sluice.pause(?)", "quartz:" + name);
    scheduler.scheduleJob(job(Any.class), trigger(simpleSchedule(), 0));
    scheduler.start();
    assertEquals(List.of(), CLUSTER.column("select 1 from sluice.lock_due_triggers(?, 0, ?, 1)", name, Long.MAX_VALUE));
    CLUSTER.column("select sluice.resume(?)", "quartz:" + name);
    awaitJobs("succeeded", 1);
  }

  @Test
  void aFiringThatMayNotStartWaitsAndIsWithdrawnIfItsTriggerGoes() throws Exception {
    scheduler.scheduleJob(job(Any.class), Set.of(trigger(simpleSchedule(), 0), newTrigger().withIdentity("other").build()), false);
    CLUSTER.column("select sluice.pause(?)", "quartz:" + name);
    var started =
        CLUSTER.column(
            "select job_id from sluice.fire_triggers(?, 'default', (sluice.check_in_quartz(?, 60000, '{}', '{}', false)).process, 60000, 0,"
                + " '{DEFAULT,DEFAULT}', '{trigger,other}', '{null,null}', '{1,1}', '{false,false}', array['{}', '{}'])", name, name);
    assertEquals(List.of(), started);
    scheduler.unscheduleJob(TRIGGER);
    scheduler.start();
    CLUSTER.column("select sluice.resume(?)", "quartz:" + name);
    awaitJobs("succeeded", 1);
    awaitJobs("cancelled", 1);
    assertEquals(List.of("other"), seen);
  }

  @Test
  void aRoleNeedsOnlyTheProfileQuartz() throws Exception {
    var role = "quartz_" + name.replace("-", "");
    try (var connection = CLUSTER.connect();
        var statement = connection.createStatement()) {
      statement.execute("create role " + role + " login password 'secret'");
      try {
        var url = CLUSTER.databaseUrl().replaceFirst("//([^/]*@)?", "//" + role + ":secret@");
        assertTrue(assertThrows(SchedulerException.class, () -> Schedulers.make(url, name)).getMessage().contains("grant_profile"));
        statement.execute("call sluice.grant_profile('quartz', '" + role + "')");
        var confined = Schedulers.make(url, name);
        confined.scheduleJob(job(Stateful.class), trigger(simpleSchedule(), 0));
        assertEquals(TriggerState.NORMAL, confined.getTriggerState(TRIGGER));
        confined.start();
        awaitJobs("succeeded", 1);
        confined.shutdown(true);
      } finally {
        statement.execute("drop owned by " + role + "; drop role " + role);
      }
    }
  }

  @Test
  void aRunThatWasCutOffRecoversAfterItsWorkerWasRetired() throws Exception {
    body = context -> seen.add(context.isRecovering());
    scheduler.scheduleJob(newJob(Any.class).requestRecovery().build(), trigger(simpleSchedule(), 0));
    // A JVM fires it and dies, and a node gives the job up.
    CLUSTER.column(
        "select job_id from sluice.fire_triggers(?, 'default', (sluice.check_in_quartz(?, 1, '{}', '{}', false)).process, 1, 0,"
            + " '{DEFAULT}', '{trigger}', '{null}', '{1}', '{false}', array['{}'])", name, name);
    jobs("sluice.finish(array[id], 'faulted', 'expired: its worker was retired')", "true");
    scheduler.start();
    awaitJobs("succeeded", 1);
    assertEquals(List.of(true), seen);
    assertNothingLeft();
  }

  @Test
  void aShutdownThatDoesNotWaitStillRecordsTheRunThroughItsOwnDataSource() throws Exception {
    body = context -> {
      seen.add("began");
      gate.await();
    };
    scheduler.scheduleJob(job(Any.class), trigger(simpleSchedule(), 0));
    scheduler.start();
    eventually(() -> seen.size() == 1);
    scheduler.shutdown(false);
    // A new scheduler takes over the name of its data source, which Schedulers makes the instance's id.
    var successor = new Schedulers.Pool();
    successor.setUrl(CLUSTER.databaseUrl().replaceFirst("/client_\\w+", "/template1"));
    DBConnectionManager.getInstance().addConnectionProvider(scheduler.getSchedulerInstanceId(), successor);
    gate.countDown();
    awaitJobs("succeeded", 1);
  }

  @Test
  void aStartIsRefusedForAnotherQuartzOrADatabaseThatIsNotSluices() {
    assertTrue(assertThrows(SchedulerException.class, () -> Requirements.checkQuartz("2.2.3")).getMessage().contains("2.2.3"));
    var elsewhere = CLUSTER.databaseUrl().replaceFirst("/client_\\w+", "/template1");
    assertTrue(assertThrows(SchedulerException.class, () -> Schedulers.make(elsewhere, "elsewhere")).getMessage().contains("migrate up"));
  }

  private static class Hearing extends TriggerListenerSupport {
    @Override
    public String getName() {
      return "hearing";
    }
  }

  private Scheduler instance(String... properties) throws SchedulerException {
    var made = Schedulers.make(CLUSTER.databaseUrl(), name, properties);
    schedulers.add(made);
    return made;
  }

  private static JobDetail job(Class<? extends Any> type) {
    return newJob(type).withIdentity(JOB).build();
  }

  private static Trigger trigger(SimpleScheduleBuilder schedule, long inMillis) {
    return newTrigger().withIdentity(TRIGGER).withSchedule(schedule).startAt(new Date(System.currentTimeMillis() + inMillis)).build();
  }

  /** Each was due a millisecond before the last. */
  private static Set<Trigger> oneShots(int count, long millisAgo, SimpleScheduleBuilder schedule) {
    long latest = System.currentTimeMillis() - millisAgo;
    var triggers = new HashSet<Trigger>();
    for (int i = 0; i < count; i++) {
      triggers.add(newTrigger().withSchedule(schedule).startAt(new Date(latest - i)).build());
    }
    return triggers;
  }

  private List<String> jobs(String what, String condition) throws SQLException {
    return CLUSTER.column("select " + what + " from sluice.jobs where capability = ? and " + condition, "quartz:" + name);
  }

  private void awaitJobs(String state, int count) throws Exception {
    eventually(() -> jobs("id", "state = '" + state + "'").size() == count);
  }

  private void assertNothingLeft() throws SQLException {
    for (var table : List.of("job_detail", "trigger", "firing")) {
      assertEquals(List.of(), CLUSTER.column("select job_name from sluice.quartz_" + table + " where scheduler = ?", name), table);
    }
  }
}
