package sluice.quartz;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.quartz.CalendarIntervalScheduleBuilder.calendarIntervalSchedule;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.DailyTimeIntervalScheduleBuilder.dailyTimeIntervalSchedule;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.SimpleScheduleBuilder.repeatHourlyForTotalCount;
import static org.quartz.TriggerBuilder.newTrigger;
import static sluice.Cluster.eventually;

import java.io.Serializable;
import java.time.DayOfWeek;
import java.time.Instant;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.TimeZone;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.quartz.DisallowConcurrentExecution;
import org.quartz.Job;
import org.quartz.JobDataMap;
import org.quartz.JobExecutionContext;
import org.quartz.PersistJobDataAfterExecution;
import org.quartz.ScheduleBuilder;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.TimeOfDay;
import org.quartz.TriggerKey;
import org.quartz.TriggerUtils;
import org.quartz.impl.calendar.WeeklyCalendar;
import org.quartz.impl.jdbcjobstore.JobStoreTX;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.spi.OperableTrigger;
import sluice.Cluster;

class ImportTest {
  @RegisterExtension static final Cluster cluster = new Cluster();
  private static final Queue<String> invoices = new ConcurrentLinkedQueue<>();

  record Customer(UUID id, DayOfWeek day, List<String> tags) implements Serializable {}

  @DisallowConcurrentExecution
  @PersistJobDataAfterExecution
  public static class Invoice implements Job {
    @Override
    public void execute(JobExecutionContext context) {
      var data = context.getJobDetail().getJobDataMap();
      invoices.add(data.getInt("count") + " " + context.getTrigger().getClass().getSimpleName());
      data.put("count", data.getInt("count") + 1);
    }
  }

  @Test
  void theSchedulerSeesAnImportedStoreAsItSawQuartzs() throws Exception {
    try (var script = JobStoreTX.class.getResourceAsStream("tables_postgres.sql")) {
      execute(new String(script.readAllBytes(), UTF_8));
    }
    var quartz = Schedulers.make(cluster.databaseUrl(), "moved", "jobStore.class", JobStoreTX.class.getName());
    var data = new JobDataMap(Map.of("customer", new Customer(UUID.randomUUID(), DayOfWeek.MONDAY, List.of("a"))));
    quartz.addJob(newJob(Invoice.class).withIdentity("spare").withDescription("by hand").storeDurably().requestRecovery().build(), false);
    quartz.addJob(newJob(Invoice.class).withIdentity("invoice").usingJobData(data).build(), false, true);
    quartz.addCalendar("weekends", new WeeklyCalendar(), false, false);
    quartz.pauseTriggers(GroupMatcher.triggerGroupEquals("group 1"));
    @SuppressWarnings("ThreeLetterTimeZoneID") // Stores have such names.
    List<ScheduleBuilder<?>> schedules =
        List.of(
            cronSchedule("0 0 9 * * ?").inTimeZone(TimeZone.getTimeZone("Asia/Tokyo")).withMisfireHandlingInstructionDoNothing(),
            repeatHourlyForTotalCount(7),
            calendarIntervalSchedule().withIntervalInDays(2).preserveHourOfDayAcrossDaylightSavings(true),
            dailyTimeIntervalSchedule().withIntervalInHours(5).onDaysOfTheWeek(2, 4).startingDailyAt(new TimeOfDay(8, 30)).withRepeatCount(9));
    for (int i = 0; i < schedules.size(); i++) {
      var trigger = newTrigger().withIdentity("trigger", "group " + i).forJob("invoice").withPriority(i).usingJobData(data);
      trigger.startAt(Date.from(Instant.parse("2090-01-02T12:00:00Z"))).modifiedByCalendar("weekends");
      quartz.scheduleJob(trigger.withSchedule(schedules.get(i)).build());
    }
    var before = describe(quartz);
    quartz.shutdown();

    cluster.run("scheduler", "import-quartz", "--from", cluster.databaseUrl(), "--zone", TimeZone.getDefault().getID());
    var moved = Schedulers.make(cluster.databaseUrl(), "moved");
    try {
      assertEquals(before, describe(moved));
    } finally {
      moved.shutdown();
    }
  }

  @Test
  void aScheduleThatSchema13ImportedBecomesATriggerWithItsDataAndItsWaitingJobs() throws Exception {
    execute(
        """
        select sluice.define_schedule('billing.daily', 'CLASS', '{"count": 41}', cron => '0 0 2 * * ? 2090', overlap => 'queue',
            order_key => 'quartz:billing.invoice', compat => 'quartz', calendars => '[{"weekdays": ["SUN"]}]');
        select sluice.adopt_quartz_job('billing.daily', 'default', 'older',
            '{"group": "billing", "name": "invoice", "class": "CLASS", "durable": false, "requests_recovery": false, "non_concurrent": true,
              "persists_data": true, "data": {"count": {"type": "java.lang.Integer", "value": "41"}}}', '{"count": 41}',
            '{"group": "billing", "name": "daily", "priority": 5, "calendar": "closed", "data": {}, "inherited": ["count"]}');
        select sluice.fire_schedule('billing.daily'), sluice.fire_schedule('billing.daily')
        """
            .replace("CLASS", Invoice.class.getName()));
    eventually(() -> cluster.column("select name from sluice.schedules where next_fire_at is null").isEmpty());
    eventually(() -> cluster.column("select 1 from sluice.jobs where cause = 'unserved'").size() == 1);

    var scheduler = Schedulers.make(cluster.databaseUrl(), "older");
    try {
      var trigger = scheduler.getTrigger(TriggerKey.triggerKey("daily", "billing"));
      assertEquals(Instant.parse("2090-01-02T02:00:00Z"), trigger.getNextFireTime().toInstant());
      assertFalse(scheduler.getCalendar("closed").isTimeIncluded(Instant.parse("2090-01-01T02:00:00Z").toEpochMilli()));
      scheduler.start();
      eventually(() -> cluster.column("select state from sluice.jobs").equals(List.of("succeeded", "succeeded")));
      scheduler.triggerJob(trigger.getJobKey());
      eventually(() -> invoices.size() == 3);
      assertEquals(List.of("41 CronTriggerImpl", "42 CronTriggerImpl", "43 SimpleTriggerImpl"), List.copyOf(invoices));
      assertEquals(List.of(), cluster.column("select name from sluice.schedules"));
    } finally {
      scheduler.shutdown(true);
    }
  }

  private static Map<String, Object> describe(Scheduler scheduler) throws SchedulerException {
    var all = new TreeMap<String, Object>(Map.of("paused", scheduler.getPausedTriggerGroups(), "calendars", scheduler.getCalendarNames()));
    for (var key : scheduler.getJobKeys(GroupMatcher.anyJobGroup())) {
      var job = scheduler.getJobDetail(key);
      all.put("job " + key, Arrays.asList(job.toString(), job.getDescription(), job.getJobDataMap().getWrappedMap()));
    }
    for (var key : scheduler.getTriggerKeys(GroupMatcher.anyTriggerGroup())) {
      var trigger = (OperableTrigger) scheduler.getTrigger(key);
      var times = TriggerUtils.computeFireTimes(trigger, scheduler.getCalendar(trigger.getCalendarName()), 100);
      var state = scheduler.getTriggerState(key);
      all.put("trigger " + key, List.of(trigger.toString(), state, trigger.getPriority(), trigger.getJobDataMap().getWrappedMap(), times));
    }
    return all;
  }

  private static void execute(String sql) throws Exception {
    try (var connection = cluster.connect();
        var statement = connection.createStatement()) {
      statement.execute(sql);
    }
  }
}
