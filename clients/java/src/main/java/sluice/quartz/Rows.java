package sluice.quartz;

import java.io.IOException;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.text.ParseException;
import java.util.Arrays;
import java.util.Date;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.TimeZone;
import java.util.stream.Collectors;
import org.quartz.Calendar;
import org.quartz.DateBuilder.IntervalUnit;
import org.quartz.Job;
import org.quartz.JobDataMap;
import org.quartz.JobDetail;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.TimeOfDay;
import org.quartz.TriggerKey;
import org.quartz.impl.JobDetailImpl;
import org.quartz.impl.triggers.CalendarIntervalTriggerImpl;
import org.quartz.impl.triggers.CronTriggerImpl;
import org.quartz.impl.triggers.DailyTimeIntervalTriggerImpl;
import org.quartz.impl.triggers.SimpleTriggerImpl;
import org.quartz.spi.ClassLoadHelper;
import org.quartz.spi.OperableTrigger;

/** Quartz's objects as rows, and back. */
final class Rows {
  /** A subclass may have state or behaviour that its columns would lose. */
  private static final Set<Class<?>> STORABLE =
      Set.of(SimpleTriggerImpl.class, CronTriggerImpl.class, CalendarIntervalTriggerImpl.class, DailyTimeIntervalTriggerImpl.class);
  private static final String[] OF_SOME_KINDS = {
    "repeat_count", "repeat_interval", "repeat_unit", "cron", "zone", "preserves_hour", "skips_day", "days_of_week", "start_of_day", "end_of_day"
  };

  private final ClassLoadHelper classes;
  private final JobData data;

  Rows(ClassLoadHelper classes) {
    this.classes = classes;
    data = new JobData(classes);
  }

  static JobKey jobKey(ResultSet row) throws SQLException {
    return new JobKey(row.getString("job_name"), row.getString("job_group"));
  }

  static TriggerKey triggerKey(ResultSet row) throws SQLException {
    return new TriggerKey(row.getString("trigger_name"), row.getString("trigger_group"));
  }

  static Long millis(Date time) {
    return time == null ? null : time.getTime();
  }

  static int timesTriggered(OperableTrigger trigger) {
    if (trigger instanceof SimpleTriggerImpl simple) {
      return simple.getTimesTriggered();
    }
    if (trigger instanceof CalendarIntervalTriggerImpl interval) {
      return interval.getTimesTriggered();
    }
    return trigger instanceof DailyTimeIntervalTriggerImpl daily ? daily.getTimesTriggered() : 0;
  }

  /** Returns the columns that define a trigger. Every kind has the same names, in the same order. */
  static Map<String, Object> columns(OperableTrigger trigger) throws JobPersistenceException {
    if (!STORABLE.contains(trigger.getClass())) {
      throw new JobPersistenceException(
          "the trigger " + trigger.getKey() + " is a " + trigger.getClass().getName()
              + ", which Sluice cannot store: use a simple, cron, calendar-interval or daily trigger, with a Calendar for its exceptions");
    }
    var row = new LinkedHashMap<String, Object>();
    row.put("trigger_group", trigger.getKey().getGroup());
    row.put("trigger_name", trigger.getKey().getName());
    row.put("job_group", trigger.getJobKey().getGroup());
    row.put("job_name", trigger.getJobKey().getName());
    row.put("next_fire_time", millis(trigger.getNextFireTime()));
    row.put("previous_fire_time", millis(trigger.getPreviousFireTime()));
    row.put("start_time", millis(trigger.getStartTime()));
    row.put("end_time", millis(trigger.getEndTime()));
    row.put("priority", trigger.getPriority());
    row.put("misfire_instruction", trigger.getMisfireInstruction());
    row.put("times_triggered", timesTriggered(trigger));
    row.put("calendar", trigger.getCalendarName());
    row.put("trigger_description", trigger.getDescription());
    row.put("trigger_data", JobData.write(trigger.getJobDataMap(), trigger.getKey()));
    for (var name : OF_SOME_KINDS) {
      row.put(name, null);
    }
    if (trigger instanceof SimpleTriggerImpl simple) {
      row.put("kind", "SIMPLE");
      row.put("repeat_count", simple.getRepeatCount());
      row.put("repeat_interval", simple.getRepeatInterval());
    } else if (trigger instanceof CronTriggerImpl cron) {
      row.put("kind", "CRON");
      row.put("cron", cron.getCronExpression());
      row.put("zone", cron.getTimeZone().getID());
    } else if (trigger instanceof CalendarIntervalTriggerImpl interval) {
      row.put("kind", "CAL_INT");
      row.put("repeat_interval", (long) interval.getRepeatInterval());
      row.put("repeat_unit", interval.getRepeatIntervalUnit().name());
      row.put("zone", interval.getTimeZone().getID());
      row.put("preserves_hour", interval.isPreserveHourOfDayAcrossDaylightSavings());
      row.put("skips_day", interval.isSkipDayIfHourDoesNotExist());
    } else if (trigger instanceof DailyTimeIntervalTriggerImpl daily) {
      row.put("kind", "DAILY_I");
      row.put("repeat_count", daily.getRepeatCount());
      row.put("repeat_interval", (long) daily.getRepeatInterval());
      row.put("repeat_unit", daily.getRepeatIntervalUnit().name());
      row.put("days_of_week", daily.getDaysOfWeek().stream().sorted().map(String::valueOf).collect(Collectors.joining(",")));
      row.put("start_of_day", seconds(daily.getStartTimeOfDay()));
      row.put("end_of_day", seconds(daily.getEndTimeOfDay()));
    }
    return row;
  }

  /** The annotations are read from the class as it is now. */
  JobDetail job(ResultSet row) throws SQLException, JobPersistenceException {
    var job = new JobDetailImpl();
    job.setKey(jobKey(row));
    var className = row.getString("job_class");
    try {
      job.setJobClass(classes.loadClass(className, Job.class));
    } catch (ClassNotFoundException | LinkageError | RuntimeException e) {
      throw new JobPersistenceException(
          "the class " + className + " of the job " + job.getKey() + " cannot be loaded: restore it, or replace or delete the job", e);
    }
    job.setDescription(row.getString("job_description"));
    job.setDurability(row.getBoolean("durable"));
    job.setRequestsRecovery(row.getBoolean("requests_recovery"));
    job.setJobDataMap(data(row.getBytes("job_data"), job.getKey()));
    return job;
  }

  JobDataMap data(byte[] bytes, Object owner) throws JobPersistenceException {
    return data.read(bytes, owner);
  }

  OperableTrigger trigger(ResultSet row) throws SQLException, JobPersistenceException {
    var key = triggerKey(row);
    try {
      var trigger = ofKind(row);
      trigger.setKey(key);
      trigger.setJobKey(jobKey(row));
      trigger.setDescription(row.getString("trigger_description"));
      trigger.setCalendarName(row.getString("calendar"));
      trigger.setPriority(row.getInt("priority"));
      trigger.setMisfireInstruction(row.getInt("misfire_instruction"));
      trigger.setStartTime(time(row, "start_time"));
      trigger.setEndTime(time(row, "end_time"));
      trigger.setNextFireTime(time(row, "next_fire_time"));
      trigger.setPreviousFireTime(time(row, "previous_fire_time"));
      trigger.setJobDataMap(data(row.getBytes("trigger_data"), key));
      return trigger;
    } catch (ParseException | RuntimeException e) {
      throw new JobPersistenceException("the trigger " + key + " cannot be read (" + e + "): replace or unschedule it", e);
    }
  }

  /** Returns the calendar of a name, or null. */
  Calendar calendar(Session session, String name) throws SQLException, JobPersistenceException {
    if (name == null) {
      return null;
    }
    var bytes = session.first(row -> row.getBytes(1), "select calendar from sluice.quartz_calendar where scheduler = ? and name = ?", name);
    try {
      return bytes == null ? null : ListedCalendar.isListed(bytes) ? ListedCalendar.read(bytes) : (Calendar) data.deserialize(bytes);
    } catch (IOException | ClassNotFoundException | RuntimeException | LinkageError e) {
      throw new JobPersistenceException("the calendar " + name + " cannot be read (" + e + "): restore its class, or replace it", e);
    }
  }

  private static OperableTrigger ofKind(ResultSet row) throws SQLException, ParseException {
    var zoneName = row.getString("zone");
    var zone = zoneName == null ? TimeZone.getDefault() : TimeZone.getTimeZone(zoneName);
    var kind = row.getString("kind");
    switch (kind) {
      case "SIMPLE" -> {
        var trigger = new SimpleTriggerImpl();
        trigger.setRepeatCount(row.getInt("repeat_count"));
        trigger.setRepeatInterval(row.getLong("repeat_interval"));
        trigger.setTimesTriggered(row.getInt("times_triggered"));
        return trigger;
      }
      case "CRON" -> {
        var trigger = new CronTriggerImpl();
        trigger.setCronExpression(row.getString("cron"));
        trigger.setTimeZone(zone);
        return trigger;
      }
      case "CAL_INT" -> {
        var trigger = new CalendarIntervalTriggerImpl();
        trigger.setRepeatIntervalUnit(IntervalUnit.valueOf(row.getString("repeat_unit")));
        trigger.setRepeatInterval(row.getInt("repeat_interval"));
        trigger.setTimeZone(zone);
        trigger.setPreserveHourOfDayAcrossDaylightSavings(row.getBoolean("preserves_hour"));
        trigger.setSkipDayIfHourDoesNotExist(row.getBoolean("skips_day"));
        trigger.setTimesTriggered(row.getInt("times_triggered"));
        return trigger;
      }
      case "DAILY_I" -> {
        var trigger = new DailyTimeIntervalTriggerImpl();
        trigger.setRepeatIntervalUnit(IntervalUnit.valueOf(row.getString("repeat_unit")));
        trigger.setRepeatInterval(row.getInt("repeat_interval"));
        trigger.setRepeatCount(row.getInt("repeat_count"));
        trigger.setTimesTriggered(row.getInt("times_triggered"));
        var days = row.getString("days_of_week");
        if (days != null) {
          trigger.setDaysOfWeek(Arrays.stream(days.split(",", -1)).map(Integer::valueOf).collect(Collectors.toSet()));
        }
        trigger.setStartTimeOfDay(timeOfDay(row, "start_of_day", new TimeOfDay(0, 0, 0)));
        trigger.setEndTimeOfDay(timeOfDay(row, "end_of_day", new TimeOfDay(23, 59, 59)));
        return trigger;
      }
      default -> throw new ParseException("its kind is " + kind, 0);
    }
  }

  private static Date time(ResultSet row, String column) throws SQLException {
    long millis = row.getLong(column);
    return row.wasNull() ? null : new Date(millis);
  }

  private static Integer seconds(TimeOfDay time) {
    return time == null ? null : time.getHour() * 3600 + time.getMinute() * 60 + time.getSecond();
  }

  private static TimeOfDay timeOfDay(ResultSet row, String column, TimeOfDay otherwise) throws SQLException {
    int seconds = row.getInt(column);
    return row.wasNull() ? otherwise : new TimeOfDay(seconds / 3600, seconds / 60 % 60, seconds % 60);
  }
}
