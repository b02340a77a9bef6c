package sluice.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.TreeMap;
import java.util.TreeSet;
import org.quartz.CalendarIntervalTrigger;
import org.quartz.CronTrigger;
import org.quartz.DailyTimeIntervalTrigger;
import org.quartz.JobDataMap;
import org.quartz.JobDetail;
import org.quartz.SimpleTrigger;
import org.quartz.Trigger;
import org.springframework.util.DigestUtils;

/** What a bean says, without what differs from one start to the next, such as the time at which it was made. */
final class Digest {
  private static final long MINUTE_MILLIS = 60_000;

  private Digest() {}

  static String of(JobDetail job) {
    return hash(job.getJobClass().getName(), job.getDescription(), job.isDurable(), job.requestsRecovery(), data(job.getJobDataMap()));
  }

  static String of(Trigger trigger) {
    return hash(
        trigger.getJobKey(), trigger.getDescription(), trigger.getCalendarName(), trigger.getPriority(),
        trigger.getMisfireInstruction(), data(trigger.getJobDataMap()), schedule(trigger));
  }

  /** Adds a start or end that someone chose, and that is not the clock's time plus a delay. */
  static String withTimes(Trigger trigger) {
    return of(trigger) + chosen(" from ", trigger.getStartTime()) + chosen(" to ", trigger.getEndTime());
  }

  private static String chosen(String word, Date time) {
    return time != null && time.getTime() % MINUTE_MILLIS == 0 && time.getTime() > System.currentTimeMillis() ? word + time.getTime() : "";
  }

  private static List<Object> schedule(Trigger trigger) {
    if (trigger instanceof CronTrigger cron) {
      return List.of(cron.getCronExpression(), cron.getTimeZone().getID());
    }
    if (trigger instanceof SimpleTrigger simple) {
      return List.of(simple.getRepeatInterval(), simple.getRepeatCount());
    }
    if (trigger instanceof CalendarIntervalTrigger period) {
      return List.of(
          period.getRepeatInterval(), period.getRepeatIntervalUnit(), period.getTimeZone().getID(),
          period.isPreserveHourOfDayAcrossDaylightSavings(), period.isSkipDayIfHourDoesNotExist());
    }
    if (trigger instanceof DailyTimeIntervalTrigger daily) {
      return Arrays.asList(
          daily.getRepeatInterval(), daily.getRepeatIntervalUnit(), daily.getRepeatCount(), new TreeSet<>(daily.getDaysOfWeek()),
          daily.getStartTimeOfDay(), daily.getEndTimeOfDay());
    }
    return List.of(trigger.getClass().getName());
  }

  /** Has the value of what is plain, and only the class of the rest, whose text may hold an address or a time. */
  private static String data(JobDataMap data) {
    var plain = new TreeMap<String, Object>();
    data.forEach((name, value) -> plain.put(name, plain(value)));
    plain.remove(Declarations.JOB_OF_TRIGGER);
    return plain.toString();
  }

  private static Object plain(Object value) {
    if (value instanceof List<?> list) {
      var items = new ArrayList<Object>();
      list.forEach(item -> items.add(plain(item)));
      return items;
    }
    boolean isPlain = value instanceof String || value instanceof Number || value instanceof Boolean || value instanceof Character;
    return value == null || isPlain || value instanceof Enum ? value : value.getClass().getName();
  }

  private static String hash(Object... parts) {
    return DigestUtils.md5DigestAsHex(Arrays.toString(parts).getBytes(UTF_8));
  }
}
