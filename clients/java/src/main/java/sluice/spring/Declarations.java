package sluice.spring;

import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.quartz.Calendar;
import org.quartz.JobDetail;
import org.quartz.JobKey;
import org.quartz.Scheduler;
import org.quartz.SchedulerConfigException;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.Trigger.TriggerState;
import org.quartz.TriggerKey;
import org.quartz.spi.OperableTrigger;
import org.quartz.utils.Key;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.PropertyAccessor;
import org.springframework.boot.autoconfigure.AutoConfigurationPackages;
import org.springframework.context.ApplicationContext;

/**
 * Has a changed bean take effect. Spring either ignores a bean whose key is stored, or overwrites it at every start, with
 * its pause, its count and what an admin made of it. This compares each bean with what the last start declared.
 */
final class Declarations {
  /** Where Spring's trigger factories leave the JobDetail, until it is registered. */
  static final String JOB_OF_TRIGGER = "jobDetail";

  private static final Logger LOG = LoggerFactory.getLogger(Declarations.class);

  private record Name(String kind, String group, String name) {
    static Name of(Key<?> key) {
      return new Name(key instanceof JobKey ? "job" : "trigger", key.getGroup(), key.getName());
    }
  }

  private final Scheduler scheduler;
  private final Connection connection;
  private final String application;
  private final boolean forgetful;
  private final boolean leftToSpring;
  private final List<Trigger> triggers = new ArrayList<>();
  private final Map<JobKey, JobDetail> jobs = new HashMap<>();
  private final Map<?, ?> calendars;

  private final Map<Name, String> before = new HashMap<>();
  private final Set<String> others = new HashSet<>();

  Declarations(Scheduler scheduler, Connection connection, ApplicationContext context, PropertyAccessor bean, boolean forgetful) {
    this.scheduler = scheduler;
    this.connection = connection;
    this.forgetful = forgetful;
    var packages = AutoConfigurationPackages.has(context) ? AutoConfigurationPackages.get(context) : List.<String>of();
    application = context.getEnvironment().getProperty("spring.application.name", String.join(" ", packages));
    leftToSpring = Boolean.TRUE.equals(bean.getPropertyValue("overwriteExistingJobs"));
    calendars = bean.getPropertyValue("calendars") instanceof Map<?, ?> given ? given : Map.of();
    if (bean.getPropertyValue("triggers") instanceof List<?> given) {
      given.forEach(trigger -> triggers.add((Trigger) trigger));
    }
    for (var trigger : triggers) {
      if (trigger.getJobDataMap().get(JOB_OF_TRIGGER) instanceof JobDetail job) {
        jobs.put(job.getKey(), job);
      }
    }
    if (bean.getPropertyValue("jobDetails") instanceof List<?> given) {
      given.stream().map(JobDetail.class::cast).forEach(job -> jobs.put(job.getKey(), job));
    }
  }

  void apply() throws SQLException, SchedulerException {
    read();
    var now = new HashMap<Name, String>();
    jobs.values().forEach(job -> now.put(Name.of(job.getKey()), Digest.of(job)));
    triggers.forEach(trigger -> now.put(Name.of(trigger.getKey()), forgetful ? Digest.withTimes(trigger) : Digest.of(trigger)));
    if (forgetful && !others.isEmpty() && now.keySet().stream().noneMatch(before::containsKey)) {
      throw new SchedulerConfigException(
          "the scheduler " + scheduler.getSchedulerName() + " in Sluice's database is that of the application " + others
              + ", and each would run the other's jobs: give this one a spring.quartz.scheduler-name of its own");
    }
    // A lasting store's job may hold data that its runs have saved, and its application may share it with others.
    if (forgetful) {
      for (var job : jobs.values()) {
        if (hasChanged(job.getKey(), now)) {
          scheduler.addJob(job, true, true);
        }
      }
      removeAllBut(now.keySet());
    }
    for (var trigger : leftToSpring ? List.<Trigger>of() : triggers) {
      if (hasChanged(trigger.getKey(), now)) {
        replace(trigger);
      } else if (!before.containsKey(Name.of(trigger.getKey()))) {
        warnIfStoredOtherwise(trigger);
      }
    }
    write(now);
  }

  private boolean hasChanged(Key<?> key, Map<Name, String> now) {
    var name = Name.of(key);
    return before.containsKey(name) && !before.get(name).equals(now.get(name));
  }

  private void replace(Trigger declared) throws SchedulerException {
    var key = declared.getKey();
    var stored = scheduler.getTrigger(key);
    if (stored == null) {
      return;
    }
    boolean paused = scheduler.getTriggerState(key) == TriggerState.PAUSED;
    var trigger = (OperableTrigger) ((OperableTrigger) declared).clone();
    trigger.getJobDataMap().remove(JOB_OF_TRIGGER);
    if (trigger.getCalendarName() != null && calendars.get(trigger.getCalendarName()) instanceof Calendar calendar) {
      scheduler.addCalendar(trigger.getCalendarName(), calendar, true, false);
    }
    var job = trigger.getJobKey();
    if (stored.getJobKey().equals(job)) {
      scheduler.rescheduleJob(key, trigger);
    } else {
      scheduler.unscheduleJob(key);
      if (jobs.containsKey(job) && !scheduler.checkExists(job)) {
        scheduler.addJob(jobs.get(job), false, true);
      }
      scheduler.scheduleJob(trigger);
    }
    if (paused) {
      scheduler.pauseTrigger(key);
    }
    LOG.info("the trigger {} is stored anew, since its bean has changed", key);
  }

  /** Quartz's JDBC store let the stored one win, and someone may rely on that. */
  private void warnIfStoredOtherwise(Trigger declared) throws SchedulerException {
    var stored = scheduler.getTrigger(declared.getKey());
    if (stored != null && !Digest.of(stored).equals(Digest.of(declared))) {
      LOG.warn(
          "the stored trigger {} differs from its bean, and stays until the bean changes: to have the bean win, unschedule it and restart",
          declared.getKey());
    }
  }

  private void removeAllBut(Set<Name> kept) throws SQLException, SchedulerException {
    var sql = "delete from sluice.quartz_declaration where (scheduler, kind, bean_group, bean_name) = (?, ?, ?, ?)";
    for (var name : before.keySet()) {
      if (!kept.contains(name)) {
        if (name.kind().equals("job")) {
          scheduler.deleteJob(JobKey.jobKey(name.name(), name.group()));
        } else {
          scheduler.unscheduleJob(TriggerKey.triggerKey(name.name(), name.group()));
        }
        execute(sql, name.kind(), name.group(), name.name());
        LOG.info("the {} {}.{} is deleted, since its bean is gone", name.kind(), name.group(), name.name());
      }
    }
  }

  /** JVMs that start together take turns from here. */
  private void read() throws SQLException, SchedulerException {
    execute("select pg_advisory_xact_lock(1397511497, hashtext(?))");
    try (var statement = connection.prepareStatement("select * from sluice.quartz_declaration where scheduler = ?")) {
      statement.setString(1, scheduler.getSchedulerName());
      try (var rows = statement.executeQuery()) {
        while (rows.next()) {
          before.put(new Name(rows.getString("kind"), rows.getString("bean_group"), rows.getString("bean_name")), rows.getString("digest"));
          others.add(rows.getString("application"));
        }
      }
    }
    others.remove(application);
  }

  private void write(Map<Name, String> now) throws SQLException, SchedulerException {
    var sql =
        "insert into sluice.quartz_declaration (scheduler, kind, bean_group, bean_name, digest, application) values (?, ?, ?, ?, ?, ?)"
            + " on conflict (scheduler, kind, bean_group, bean_name) do update set digest = excluded.digest, application = excluded.application";
    for (var declared : now.entrySet()) {
      var name = declared.getKey();
      if (!others.isEmpty() || !declared.getValue().equals(before.get(name))) {
        execute(sql, name.kind(), name.group(), name.name(), declared.getValue(), application);
      }
    }
  }

  /** The first parameter is the scheduler's name. */
  private void execute(String sql, String... values) throws SQLException, SchedulerException {
    try (var statement = connection.prepareStatement(sql)) {
      statement.setString(1, scheduler.getSchedulerName());
      for (int i = 0; i < values.length; i++) {
        statement.setString(i + 2, values[i]);
      }
      statement.execute();
    }
  }
}
