package sluice.quartz;

import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.stream.Collectors;
import org.quartz.Calendar;
import org.quartz.JobDetail;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.ObjectAlreadyExistsException;
import org.quartz.TriggerKey;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.spi.OperableTrigger;

/** Changes to jobs, triggers and calendars. Each locks a job before its triggers, and none locks the whole scheduler. */
final class Definitions {
  static final String JOB = " sluice.quartz_job_detail where scheduler = ? and job_group = ? and job_name = ?";
  static final String TRIGGER = " sluice.quartz_trigger where scheduler = ? and trigger_group = ? and trigger_name = ?";
  static final String TRIGGERS_OF_JOB = " sluice.quartz_trigger where scheduler = ? and job_group = ? and job_name = ?";
  /** Quartz's name for the group that stands for all. getPausedTriggerGroups shows it. */
  static final String ALL_GROUPS = "_$_ALL_GROUPS_PAUSED_$_";

  private Definitions() {}

  /** Is a condition on a column, with one parameter, which is the matcher's value. */
  static String matching(String column, GroupMatcher<?> matcher) {
    return switch (matcher.getCompareWithOperator()) {
      case EQUALS -> column + " = ?";
      case STARTS_WITH -> "starts_with(" + column + ", ?)";
      case ENDS_WITH -> "starts_with(reverse(" + column + "), reverse(?))";
      case CONTAINS -> "strpos(" + column + ", ?) > 0";
      case ANYTHING -> "?::text is not null";
    };
  }

  static void storeJob(Session session, JobDetail job, boolean replace) throws SQLException, JobPersistenceException {
    if (job.getJobClass() == null) {
      throw new JobPersistenceException("the job " + job.getKey() + " has no class, so it could never run: give it one");
    }
    int stored =
        session.update(
            "insert into sluice.quartz_job_detail (scheduler, job_group, job_name, job_class, job_description, durable, requests_recovery, job_data)"
                + " values (?, ?, ?, ?, ?, ?, ?, ?) on conflict (scheduler, job_group, job_name) do "
                + (replace ? overwriting(List.of("job_class", "job_description", "durable", "requests_recovery", "job_data")) : "nothing"),
            job.getKey().getGroup(), job.getKey().getName(), job.getJobClass().getName(), job.getDescription(), job.isDurable(),
            job.requestsRecovery(), JobData.write(job.getJobDataMap(), job.getKey()));
    if (stored == 0) {
      throw new ObjectAlreadyExistsException(job);
    }
  }

  /** As in Quartz's JDBC store, one that was given no data keeps that of the trigger that it replaces. */
  static void storeTrigger(Session session, OperableTrigger trigger, boolean replace) throws SQLException, JobPersistenceException {
    putTrigger(session, trigger, replace, trigger.getJobDataMap().isEmpty() && !trigger.getJobDataMap().isDirty());
  }

  private static void putTrigger(Session session, OperableTrigger trigger, boolean replace, boolean keepData)
      throws SQLException, JobPersistenceException {
    var row = Rows.columns(trigger);
    var key = trigger.getKey();
    var job = trigger.getJobKey();
    // The advisory lock waits out a pause of its group, and the next statement sees that.
    if (!session.finds(
        "select pg_advisory_xact_lock_shared(1397511496, hashtext(scheduler)) from" + JOB + " for key share", job.getGroup(), job.getName())) {
      if (!replace && session.finds("select from" + TRIGGER, key.getGroup(), key.getName())) {
        throw new ObjectAlreadyExistsException(trigger);
      }
      throw new JobPersistenceException("The job (" + job + ") referenced by the trigger does not exist.");
    }
    var values = new ArrayList<Object>(List.of(key.getGroup()));
    values.addAll(row.values());
    var changing = new ArrayList<>(row.keySet());
    changing.removeAll(List.of("trigger_group", "trigger_name"));
    changing.addAll(List.of("state", "spent_at"));
    if (keepData) {
      changing.remove("trigger_data");
    }
    int stored =
        session.update(
            "with own (scheduler, trigger_group) as (values (?::text, ?::text)),"
                + " paused as (select o.* from own o where exists (select from sluice.quartz_paused_group p"
                + "   where p.scheduler = o.scheduler and p.trigger_group in (o.trigger_group, '" + ALL_GROUPS + "'))),"
                + " noted as (insert into sluice.quartz_paused_group select * from paused on conflict do nothing)"
                + " insert into sluice.quartz_trigger (scheduler, state, " + String.join(", ", row.keySet()) + ")"
                + " values ((select scheduler from own), case when exists (select from paused) then 'paused' else 'waiting' end"
                + ", ?".repeat(row.size()) + ") on conflict (scheduler, trigger_group, trigger_name) do "
                + (replace ? overwriting(changing) : "nothing"),
            values.toArray());
    if (stored == 0) {
      throw new ObjectAlreadyExistsException(trigger);
    }
  }

  /** Stores what a misfire or a new calendar has changed in a locked trigger. One that has no time left is complete. */
  static void move(Session session, OperableTrigger trigger) throws SQLException, JobPersistenceException {
    var row = Rows.columns(trigger);
    boolean spent = trigger.getNextFireTime() == null;
    session.update(
        "with own (scheduler) as (values (?::text))"
            + " update sluice.quartz_trigger set next_fire_time = ?, start_time = ?, times_triggered = ?, repeat_count = ?"
            + (spent ? ", state = 'complete', spent_at = now()" : "")
            + " where scheduler = (select scheduler from own) and trigger_group = ? and trigger_name = ?",
        row.get("next_fire_time"), row.get("start_time"), row.get("times_triggered"), row.get("repeat_count"),
        row.get("trigger_group"), row.get("trigger_name"));
  }

  /** Takes locked triggers whose jobs are blocked out of the way of the others that are due. */
  static void park(Session session, List<TriggerKey> keys) throws SQLException {
    session.update(
        "update sluice.quartz_trigger set parked_for = next_fire_time where scheduler = ? and (trigger_group, trigger_name) in (select * from unnest(?, ?))",
        session.array("text", String[]::new, keys, TriggerKey::getGroup), session.array("text", String[]::new, keys, TriggerKey::getName));
  }

  static boolean removeJob(Session session, JobKey key) throws SQLException {
    return session.update("delete from" + JOB, key.getGroup(), key.getName()) > 0;
  }

  static boolean removeTrigger(Session session, TriggerKey key) throws SQLException, JobPersistenceException {
    var job = jobOf(session, key);
    if (job == null) {
      return false;
    }
    // Of two that remove a job's last triggers, the second then sees that none is left.
    boolean passing = session.finds("select from" + JOB + " and not durable for update", job.getGroup(), job.getName());
    if (session.update("delete from" + TRIGGER, key.getGroup(), key.getName()) == 0) {
      return false;
    }
    if (passing && !session.finds("select from" + TRIGGERS_OF_JOB + " limit 1", job.getGroup(), job.getName())) {
      removeJob(session, job);
    }
    return true;
  }

  static boolean replaceTrigger(Session session, TriggerKey key, OperableTrigger trigger) throws SQLException, JobPersistenceException {
    var job = jobOf(session, key);
    if (job == null || !session.finds("select from" + JOB + " for key share", job.getGroup(), job.getName())) {
      return false;
    }
    if (!job.equals(trigger.getJobKey())) {
      throw new JobPersistenceException("New trigger is not related to the same job as the old trigger.");
    }
    // Under the same key it is changed in place, so that a rival who waits for its row still finds it.
    boolean inPlace = key.equals(trigger.getKey());
    boolean found =
        inPlace
            ? session.finds("select from" + TRIGGER + " for update", key.getGroup(), key.getName())
            : session.update("delete from" + TRIGGER, key.getGroup(), key.getName()) > 0;
    if (found) {
      putTrigger(session, trigger, inPlace, false);
    }
    return found;
  }

  static void storeCalendar(Session session, String name, Calendar calendar, boolean replace) throws SQLException, JobPersistenceException {
    int stored =
        session.update(
            "insert into sluice.quartz_calendar values (?, ?, ?) on conflict (scheduler, name) do "
                + (replace ? overwriting(List.of("calendar")) : "nothing"),
            name, JobData.serialize(calendar, "the calendar " + name));
    if (stored == 0) {
      throw new ObjectAlreadyExistsException("Calendar with name '" + name + "' already exists.");
    }
  }

  static boolean removeCalendar(Session session, String name) throws SQLException, JobPersistenceException {
    if (session.finds("select from sluice.quartz_trigger where scheduler = ? and calendar = ? limit 1", name)) {
      throw new JobPersistenceException("the calendar " + name + " cannot be removed while a trigger refers to it: unschedule that first");
    }
    return session.update("delete from sluice.quartz_calendar where scheduler = ? and name = ?", name) > 0;
  }

  private static JobKey jobOf(Session session, TriggerKey key) throws SQLException, JobPersistenceException {
    return session.first(Rows::jobKey, "select job_group, job_name from" + TRIGGER, key.getGroup(), key.getName());
  }

  private static String overwriting(Collection<String> columns) {
    return columns.stream().map(name -> name + " = excluded." + name).collect(Collectors.joining(", ", "update set ", ""));
  }
}
