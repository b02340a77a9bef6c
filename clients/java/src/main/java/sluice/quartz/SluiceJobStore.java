package sluice.quartz;

import static sluice.quartz.Definitions.JOB;
import static sluice.quartz.Definitions.TRIGGER;
import static sluice.quartz.Definitions.TRIGGERS_OF_JOB;

import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.quartz.Calendar;
import org.quartz.JobDetail;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.SchedulerConfigException;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.Trigger.CompletedExecutionInstruction;
import org.quartz.Trigger.TriggerState;
import org.quartz.TriggerKey;
import org.quartz.core.SchedulerSignalerImpl;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.spi.ClassLoadHelper;
import org.quartz.spi.JobStore;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.SchedulerSignaler;
import org.quartz.spi.TriggerFiredResult;
import org.slf4j.LoggerFactory;
import sluice.quartz.Pauses.Choice;

/**
 * Keeps a Quartz scheduler in Sluice's database, where each run is a job. Set {@code org.quartz.jobStore.class} to this
 * class, and {@code org.quartz.jobStore.dataSource} to a data source for that database.
 */
public class SluiceJobStore extends Settings implements JobStore {
  private static final String JOBS = "sluice.quartz_job_detail";
  private static final String TRIGGERS = "sluice.quartz_trigger";

  private String name;
  private SchedulerSignaler signaler;
  private Database database;
  private Rows rows;
  private Runner runner;
  // It has the first if a Scheduler drives it, and otherwise the second.
  private Watch watch;
  private Direct direct;

  /** Quartz makes the store from its properties. */
  public SluiceJobStore() {}

  /** Is called once, as the store is initialized. Override it to supply connections that Quartz's properties do not name. */
  protected Connections connections() throws SchedulerConfigException {
    if (dataSource == null) {
      throw new SchedulerConfigException(
          "org.quartz.jobStore.dataSource is not set: name an org.quartz.dataSource that leads to Sluice's database");
    }
    return new NamedConnections(dataSource, nonManagedDataSource);
  }

  @Override
  public void initialize(ClassLoadHelper classes, SchedulerSignaler signaler) throws SchedulerConfigException {
    Requirements.checkQuartz();
    this.signaler = signaler;
    var connections = connections();
    database = new Database(connections, name);
    rows = new Rows(classes);
    var firings = new Firings(database, rows, signaler, tenant, misfireThreshold, heartbeat);
    boolean driven = signaler instanceof SchedulerSignalerImpl;
    runner = new Runner(database, firings, signaler, name, driven ? Watch.poolSize(signaler) : 0, driven);
    if (driven) {
      watch = Watch.install(signaler, runner);
    } else {
      direct = new Direct(firings, runner, signaler);
      LoggerFactory.getLogger(SluiceJobStore.class)
          .warn("the store of {} has no Scheduler's signaler, so a run that throws shows as succeeded and a cancel interrupts none: pass Quartz's on as it is", name);
    }
    // If these throw, Quartz shuts the store down, and the runner closes its connections.
    Requirements.checkDatabase(connections);
    Requirements.claimName(database, name, tablePrefix);
    adoptSchedules();
  }

  /** Takes over the schedules that an import of schema 13 made, before the application looks for its triggers. */
  private void adoptSchedules() throws SchedulerConfigException {
    try {
      for (var left : database.call(session -> session.strings("select unnest(sluice.adopt_schedules(?))"))) {
        LoggerFactory.getLogger(SluiceJobStore.class)
            .error("the imported schedule {} cannot become a trigger of {}, so no job class runs for it: delete it, and schedule a trigger", left, name);
      }
    } catch (JobPersistenceException e) {
      throw new SchedulerConfigException("the imported schedules of " + name + " cannot be taken over: " + e.getMessage(), e);
    }
  }

  @Override
  public void setInstanceName(String name) {
    this.name = name;
  }

  /** A run belongs to its attempt, so instances need no names and may share one. */
  @Override
  public void setInstanceId(String unused) {}

  /** The pool is asked instead, since not every factory calls this. */
  @Override
  public void setThreadPoolSize(int unused) {}

  @Override
  public void schedulerStarted() throws SchedulerException {
    runner.start(watch == null ? id -> {} : watch::interrupt);
  }

  @Override
  public void schedulerPaused() {
    if (runner != null) {
      runner.setActive(false);
    }
  }

  @Override
  public void schedulerResumed() {
    runner.setActive(true);
  }

  @Override
  public void shutdown() {
    if (runner != null) {
      runner.close();
    }
  }

  @Override
  public boolean supportsPersistence() {
    return true;
  }

  @Override
  public boolean isClustered() {
    return true;
  }

  @Override
  public long getEstimatedTimeToReleaseAndAcquireTrigger() {
    return 1;
  }

  @Override
  public long getAcquireRetryDelay(int failures) {
    return 20;
  }

  @Override
  public List<OperableTrigger> acquireNextTriggers(long noLaterThan, int most, long window) throws JobPersistenceException {
    return direct == null ? runner.peek(most) : direct.acquire(noLaterThan, most, window);
  }

  /** A Scheduler's acquiring takes nothing, so it has nothing to give back. */
  @Override
  public void releaseAcquiredTrigger(OperableTrigger trigger) {
    if (direct != null) {
      direct.release(trigger);
    }
  }

  @Override
  public List<TriggerFiredResult> triggersFired(List<OperableTrigger> triggers) {
    return triggers.stream().map(this::fire).toList();
  }

  private TriggerFiredResult fire(OperableTrigger trigger) {
    try {
      return new TriggerFiredResult(direct == null ? runner.begin(trigger.getFireInstanceId()) : direct.fire(trigger));
    } catch (JobPersistenceException e) {
      return new TriggerFiredResult(e);
    }
  }

  @Override
  public void triggeredJobComplete(OperableTrigger trigger, JobDetail job, CompletedExecutionInstruction instruction) {
    if (direct == null) {
      runner.end(trigger.getFireInstanceId(), instruction);
    } else {
      direct.end(trigger.getFireInstanceId(), instruction);
    }
  }

  @Override
  public void storeJob(JobDetail job, boolean replace) throws JobPersistenceException {
    database.change(session -> Definitions.storeJob(session, job, replace));
  }

  @Override
  public void storeTrigger(OperableTrigger trigger, boolean replace) throws JobPersistenceException {
    database.change(session -> Definitions.storeTrigger(session, trigger, replace));
    runner.expect(trigger);
  }

  @Override
  public void storeJobAndTrigger(JobDetail job, OperableTrigger trigger) throws JobPersistenceException {
    storeJobsAndTriggers(Map.of(job, Set.of(trigger)), false);
  }

  @Override
  public void storeJobsAndTriggers(Map<JobDetail, Set<? extends Trigger>> jobs, boolean replace) throws JobPersistenceException {
    database.change(
        session -> {
          for (var job : jobs.entrySet()) {
            Definitions.storeJob(session, job.getKey(), replace);
            for (var trigger : job.getValue()) {
              Definitions.storeTrigger(session, (OperableTrigger) trigger, replace);
            }
          }
        });
    jobs.values().forEach(triggers -> triggers.forEach(runner::expect));
  }

  @Override
  public boolean replaceTrigger(TriggerKey key, OperableTrigger trigger) throws JobPersistenceException {
    boolean found = database.call(session -> Definitions.replaceTrigger(session, key, trigger));
    runner.expect(trigger);
    return found;
  }

  @Override
  public boolean removeJob(JobKey key) throws JobPersistenceException {
    return removeJobs(List.of(key));
  }

  @Override
  public boolean removeJobs(List<JobKey> keys) throws JobPersistenceException {
    return database.call(
        session -> {
          boolean all = true;
          for (var key : keys) {
            all &= Definitions.removeJob(session, key);
          }
          return all;
        });
  }

  @Override
  public boolean removeTrigger(TriggerKey key) throws JobPersistenceException {
    return removeTriggers(List.of(key));
  }

  @Override
  public boolean removeTriggers(List<TriggerKey> keys) throws JobPersistenceException {
    return database.call(
        session -> {
          boolean all = true;
          for (var key : keys) {
            all &= Definitions.removeTrigger(session, key);
          }
          return all;
        });
  }

  @Override
  public void clearAllSchedulingData() throws JobPersistenceException {
    database.change(
        session -> {
          for (var table : List.of(JOBS, "sluice.quartz_calendar", "sluice.quartz_paused_group")) {
            session.update("delete from " + table + " where scheduler = ?");
          }
        });
  }

  /** A trigger that is paused or in ERROR stays so, where Quartz's JDBC store would let it fire again. */
  @Override
  public void storeCalendar(String name, Calendar calendar, boolean replace, boolean updateTriggers) throws JobPersistenceException {
    database.change(
        session -> {
          Definitions.storeCalendar(session, name, calendar, replace);
          if (updateTriggers) {
            var sql = "select * from " + TRIGGERS + " where scheduler = ? and calendar = ? and state <> 'complete' for no key update";
            for (var trigger : session.list(rows::trigger, sql, name)) {
              trigger.updateWithNewCalendar(calendar, misfireThreshold);
              Definitions.move(session, trigger);
            }
          }
        });
  }

  @Override
  public boolean removeCalendar(String name) throws JobPersistenceException {
    return database.call(session -> Definitions.removeCalendar(session, name));
  }

  @Override
  public Calendar retrieveCalendar(String name) throws JobPersistenceException {
    return database.read(session -> rows.calendar(session, name));
  }

  @Override
  public JobDetail retrieveJob(JobKey key) throws JobPersistenceException {
    return database.read(session -> session.first(rows::job, "select * from" + JOB, key.getGroup(), key.getName()));
  }

  @Override
  public OperableTrigger retrieveTrigger(TriggerKey key) throws JobPersistenceException {
    return database.read(session -> session.first(rows::trigger, "select * from" + TRIGGER, key.getGroup(), key.getName()));
  }

  @Override
  public boolean checkExists(JobKey key) throws JobPersistenceException {
    return database.read(session -> session.finds("select from" + JOB, key.getGroup(), key.getName()));
  }

  @Override
  public boolean checkExists(TriggerKey key) throws JobPersistenceException {
    return database.read(session -> session.finds("select from" + TRIGGER, key.getGroup(), key.getName()));
  }

  @Override
  public List<OperableTrigger> getTriggersForJob(JobKey key) throws JobPersistenceException {
    return database.read(session -> session.list(rows::trigger, "select * from" + TRIGGERS_OF_JOB, key.getGroup(), key.getName()));
  }

  @Override
  public List<OperableTrigger> getTriggersByJobAndTriggerGroup(GroupMatcher<JobKey> jobs, GroupMatcher<TriggerKey> triggers)
      throws JobPersistenceException {
    var ofJobs = Choice.of("job_group", jobs);
    var own = Choice.of("trigger_group", triggers);
    var sql = "select * from " + TRIGGERS + ofJobs.where() + " and " + own.condition();
    return database.read(session -> session.list(rows::trigger, sql, ofJobs.values().get(0), own.values().get(0)));
  }

  @Override
  public List<JobDetail> getJobDetails(GroupMatcher<JobKey> matcher) throws JobPersistenceException {
    return select(rows::job, "* from " + JOBS, Choice.of("job_group", matcher));
  }

  @Override
  public Set<JobKey> getJobKeys(GroupMatcher<JobKey> matcher) throws JobPersistenceException {
    return new HashSet<>(select(Rows::jobKey, "job_group, job_name from " + JOBS, Choice.of("job_group", matcher)));
  }

  @Override
  public Set<TriggerKey> getTriggerKeys(GroupMatcher<TriggerKey> matcher) throws JobPersistenceException {
    return new HashSet<>(select(Rows::triggerKey, "trigger_group, trigger_name from " + TRIGGERS, Choice.of("trigger_group", matcher)));
  }

  @Override
  public List<String> getJobGroupNames() throws JobPersistenceException {
    return distinct("job_group", JOBS);
  }

  @Override
  public List<String> getTriggerGroupNames() throws JobPersistenceException {
    return distinct("trigger_group", TRIGGERS);
  }

  @Override
  public List<String> getCalendarNames() throws JobPersistenceException {
    return distinct("name", "sluice.quartz_calendar");
  }

  @Override
  public Set<String> getPausedTriggerGroups() throws JobPersistenceException {
    return new HashSet<>(distinct("trigger_group", "sluice.quartz_paused_group"));
  }

  @Override
  public int getNumberOfJobs() throws JobPersistenceException {
    return count(JOBS);
  }

  @Override
  public int getNumberOfTriggers() throws JobPersistenceException {
    return count(TRIGGERS);
  }

  @Override
  public int getNumberOfCalendars() throws JobPersistenceException {
    return count("sluice.quartz_calendar");
  }

  @Override
  public TriggerState getTriggerState(TriggerKey key) throws JobPersistenceException {
    var states =
        select(
            row -> TriggerState.valueOf(row.getString(1).toUpperCase(Locale.ROOT)),
            "case when state <> 'waiting' then state when exists (select from sluice.quartz_firing f"
                + " where (f.job_name, f.job_group, f.scheduler) = (t.job_name, t.job_group, t.scheduler) and f.exclusive and f.stage <> 'ended')"
                + " then 'blocked' else 'normal' end from " + TRIGGERS + " t",
            Choice.of(key));
    return states.isEmpty() ? TriggerState.NONE : states.get(0);
  }

  @Override
  public void resetTriggerFromErrorState(TriggerKey key) throws JobPersistenceException {
    database.change(
        session ->
            session.update(
                "update " + TRIGGERS + " t set state = case when exists (select from sluice.quartz_paused_group p"
                    + " where (p.scheduler, p.trigger_group) = (t.scheduler, t.trigger_group)) then 'paused' else 'waiting' end"
                    + Choice.of(key).where() + " and state = 'error'",
                key.getGroup(), key.getName()));
  }

  @Override
  public void pauseTrigger(TriggerKey key) throws JobPersistenceException {
    database.change(session -> Pauses.pause(session, Choice.of(key)));
  }

  @Override
  public void pauseJob(JobKey key) throws JobPersistenceException {
    database.change(session -> Pauses.pause(session, Choice.of(key)));
  }

  @Override
  public Set<String> pauseTriggers(GroupMatcher<TriggerKey> matcher) throws JobPersistenceException {
    return database.call(session -> Pauses.pauseGroups(session, matcher));
  }

  @Override
  public Set<String> pauseJobs(GroupMatcher<JobKey> matcher) throws JobPersistenceException {
    return database.call(
        session -> {
          Pauses.pause(session, Choice.of("job_group", matcher));
          return Pauses.groups(session, "job_group", JOBS, matcher);
        });
  }

  @Override
  public void pauseAll() throws JobPersistenceException {
    database.change(
        session -> {
          Pauses.pauseGroups(session, GroupMatcher.anyTriggerGroup());
          Pauses.remember(session, Definitions.ALL_GROUPS);
        });
  }

  @Override
  public void resumeTrigger(TriggerKey key) throws JobPersistenceException {
    resume(Choice.of(key), session -> Set.of());
  }

  @Override
  public void resumeJob(JobKey key) throws JobPersistenceException {
    resume(Choice.of(key), session -> Set.of());
  }

  @Override
  public Set<String> resumeTriggers(GroupMatcher<TriggerKey> matcher) throws JobPersistenceException {
    return resume(
        Choice.of("trigger_group", matcher),
        session -> {
          Pauses.forget(session, matcher);
          return Pauses.groups(session, "trigger_group", TRIGGERS, matcher);
        });
  }

  @Override
  public Set<String> resumeJobs(GroupMatcher<JobKey> matcher) throws JobPersistenceException {
    return resume(Choice.of("job_group", matcher), session -> Pauses.groups(session, "job_group", JOBS, matcher));
  }

  /** As in Quartz's JDBC store, a paused group that has no triggers stays paused. */
  @Override
  public void resumeAll() throws JobPersistenceException {
    resume(
        Choice.of("trigger_group", GroupMatcher.anyTriggerGroup()),
        session -> {
          Pauses.forget(session, GroupMatcher.triggerGroupEquals(Definitions.ALL_GROUPS));
          session.update(
              "delete from sluice.quartz_paused_group p where scheduler = ? and exists (select from " + TRIGGERS
                  + " t where (t.scheduler, t.trigger_group) = (p.scheduler, p.trigger_group))");
          return Set.of();
        });
  }

  /** Does first, which returns the groups to answer with, and resumes the triggers. */
  private Set<String> resume(Choice triggers, Database.Work<Set<String>> first) throws JobPersistenceException {
    record Resumed(Set<String> groups, Misfires misfires) {}
    var resumed =
        database.call(
            session -> {
              var result = new Resumed(first.run(session), new Misfires(misfireThreshold));
              if (runner.isActive()) {
                Pauses.catchUp(session, triggers, rows, result.misfires());
              }
              Pauses.resume(session, triggers);
              return result;
            });
    resumed.misfires().announce(signaler);
    runner.wake();
    return resumed.groups();
  }

  private <T> List<T> select(Session.Reader<T> reader, String what, Choice choice) throws JobPersistenceException {
    return database.read(session -> session.list(reader, "select " + what + choice.where(), choice.values().toArray()));
  }

  /** Takes one step of the primary key for each value, however many rows have it. */
  private List<String> distinct(String column, String table) throws JobPersistenceException {
    var next = "(select t." + column + " from " + table + " t where t.scheduler = (select * from own) %s order by 1 limit 1)";
    var sql =
        "with recursive own as (values (?::text)), step (value) as (select " + next.formatted("") + " union all select "
            + next.formatted("and t." + column + " > s.value") + " from step s where s.value is not null) select value from step where value is not null";
    return database.read(session -> session.strings(sql));
  }

  private int count(String table) throws JobPersistenceException {
    return database.read(session -> session.first(row -> row.getInt(1), "select count(*) from " + table + " where scheduler = ?"));
  }
}
