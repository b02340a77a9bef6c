package sluice.quartz;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TimeZone;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.quartz.CalendarIntervalScheduleBuilder;
import org.quartz.CronScheduleBuilder;
import org.quartz.DailyTimeIntervalScheduleBuilder;
import org.quartz.DateBuilder.IntervalUnit;
import org.quartz.DisallowConcurrentExecution;
import org.quartz.Job;
import org.quartz.JobBuilder;
import org.quartz.JobDataMap;
import org.quartz.JobDetail;
import org.quartz.JobExecutionContext;
import org.quartz.JobKey;
import org.quartz.ScheduleBuilder;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.SimpleScheduleBuilder;
import org.quartz.SimpleTrigger;
import org.quartz.TimeOfDay;
import org.quartz.Trigger;
import org.quartz.Trigger.TriggerState;
import org.quartz.TriggerBuilder;
import org.quartz.TriggerKey;
import org.quartz.TriggerUtils;
import org.quartz.impl.calendar.WeeklyCalendar;
import org.quartz.impl.jdbcjobstore.JobStoreTX;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.spi.OperableTrigger;
import org.quartz.utils.Key;
import sluice.Cluster;

/** Gives the same random calls to Quartz's JDBC store and to Sluice's. -Dsluice.seeds=N tries more. */
class LikeQuartzTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();
  private static final long YEAR_2100 = 4102444800000L;
  private static final long DAY = 86_400_000;
  private static final List<String> GROUPS = List.of("DEFAULT", "billing", "bill", "zürich's");
  private static final Collection<String> RUNS = new ConcurrentLinkedQueue<>();

  public static class Plain implements Job {
    @Override
    public void execute(JobExecutionContext context) {
      RUNS.add(
          context.getScheduledFireTime().getTime() + " " + show(context.getPreviousFireTime()) + " " + show(context.getNextFireTime()) + " "
              + show(context.getTrigger()) + " " + show(context.getJobDetail()) + " " + context.isRecovering());
    }
  }

  @DisallowConcurrentExecution
  public static final class Alone extends Plain {}

  private interface Call {
    Object on(Scheduler scheduler, Random random) throws SchedulerException;
  }

  private interface Command {
    void on(Scheduler scheduler, Random random) throws SchedulerException;
  }

  private static final Map<String, Call> CALLS = new TreeMap<>();

  static {
    for (var name : List.of("scheduleJob 1", "scheduleJob 2", "scheduleJob 3")) {
      CALLS.put(name, (s, r) -> s.scheduleJob(job(r), trigger(r, null)));
      CALLS.put(name + " of a stored job", (s, r) -> s.scheduleJob(trigger(r, jobKey(r))));
    }
    command("scheduleJobs", (s, r) -> {
      var trigger = trigger(r, null);
      var old = s.getTrigger(trigger.getKey());
      // Quartz's store cannot read a trigger that has replaced one of another kind.
      s.scheduleJobs(Map.of(job(r), Set.of(trigger)), r.nextBoolean() && (old == null || old.getClass() == trigger.getClass()));
    });
    command("addJob", (s, r) -> s.addJob(job(r), r.nextBoolean(), r.nextBoolean()));
    CALLS.put("rescheduleJob", (s, r) -> s.rescheduleJob(triggerKey(r), trigger(r, null)));
    CALLS.put("rescheduleJob in place", (s, r) -> {
      var trigger = trigger(r, null);
      return s.rescheduleJob(trigger.getKey(), trigger);
    });
    CALLS.put("unscheduleJob", (s, r) -> s.unscheduleJob(triggerKey(r)));
    CALLS.put("unscheduleJobs", (s, r) -> s.unscheduleJobs(List.of(triggerKey(r), triggerKey(r))));
    CALLS.put("deleteJob", (s, r) -> s.deleteJob(jobKey(r)));
    CALLS.put("deleteJobs", (s, r) -> s.deleteJobs(List.of(jobKey(r), jobKey(r))));
    command("pauseTrigger", (s, r) -> s.pauseTrigger(triggerKey(r)));
    command("resumeTrigger", (s, r) -> s.resumeTrigger(triggerKey(r)));
    command("pauseJob", (s, r) -> s.pauseJob(jobKey(r)));
    command("resumeJob", (s, r) -> s.resumeJob(jobKey(r)));
    command("pauseTriggers", (s, r) -> s.pauseTriggers(matcher(r)));
    command("resumeTriggers", (s, r) -> s.resumeTriggers(matcher(r)));
    command("pauseJobs", (s, r) -> s.pauseJobs(matcher(r)));
    command("resumeJobs", (s, r) -> s.resumeJobs(matcher(r)));
    command("pauseAll", (s, r) -> s.pauseAll());
    command("resumeAll", (s, r) -> s.resumeAll());
    command("resetTriggerFromErrorState", (s, r) -> s.resetTriggerFromErrorState(triggerKey(r)));
    command("addCalendar", (s, r) -> {
      var calendar = new WeeklyCalendar();
      calendar.setDayExcluded(2 + r.nextInt(5), true);
      // Quartz's store resumes the paused triggers that it updates, and Sluice's does not.
      s.addCalendar("calendar " + r.nextInt(2), calendar, r.nextBoolean(), r.nextBoolean() && !state(s).contains("PAUSED"));
    });
    CALLS.put("deleteCalendar", (s, r) -> s.deleteCalendar("calendar " + r.nextInt(2)));
    CALLS.put("getJobKeys", (s, r) -> s.getJobKeys(matcher(r)));
    CALLS.put("getTriggerKeys", (s, r) -> s.getTriggerKeys(matcher(r)));
    CALLS.put("getTriggersOfJob", (s, r) -> s.getTriggersOfJob(jobKey(r)));
    CALLS.put("getGroupNames", (s, r) -> List.of(s.getJobGroupNames(), "|", s.getTriggerGroupNames()));
    CALLS.put("checkExists", (s, r) -> s.checkExists(jobKey(r)) + " " + s.checkExists(triggerKey(r)) + " " + s.getTriggerState(triggerKey(r)));
  }

  @Test
  void randomCallsGiveTheSameAnswersAndLeaveTheSameState() throws Exception {
    var names = List.copyOf(CALLS.keySet());
    var quartz = quartz("calls");
    var sluice = Schedulers.make(CLUSTER.databaseUrl(), "calls");
    try {
      for (int seed = 0; seed < Integer.getInteger("sluice.seeds", 3); seed++) {
        var random = new Random(seed);
        for (int step = 0; step < 120; step++) {
          var name = names.get(random.nextInt(names.size()));
          long arguments = random.nextLong();
          var where = "seed " + seed + ", step " + step + ": " + name;
          assertEquals(answer(quartz, name, arguments), answer(sluice, name, arguments), where);
          if (step % 5 == 4) {
            assertEquals(state(quartz), state(sluice), where);
          }
        }
        quartz.clear();
        sluice.clear();
        assertEquals(state(quartz), state(sluice));
      }
    } finally {
      quartz.shutdown();
      sluice.shutdown();
    }
  }

  /** The triggers lie in the past, so that each of their times either fires at once or misfires. */
  @Test
  void triggersFireAtTheSameTimesWithTheSameContexts() throws Exception {
    var expected = runs(quartz("times"));
    assertTrue(expected.size() > 20, expected.toString());
    assertEquals(expected, runs(Schedulers.make(CLUSTER.databaseUrl(), "times")));
  }

  @Test
  void everyMisfireInstructionHasTheSameEffect() throws Exception {
    long now = System.currentTimeMillis();
    assertEquals(misfires(quartz("misfires"), now), misfires(Schedulers.make(CLUSTER.databaseUrl(), "misfires"), now));
  }

  /** Each trigger has missed three times, and its next is hours away. A time that counts from now is given to the hour. */
  private static List<String> misfires(Scheduler scheduler, long now) throws Exception {
    RUNS.clear();
    var start = new Date(now - 5 * DAY / 2);
    var hour = start.toInstant().atZone(ZoneOffset.UTC).getHour() + 1;
    var schedules =
        List.of(
            SimpleScheduleBuilder.repeatHourlyForever(24),
            SimpleScheduleBuilder.repeatHourlyForTotalCount(9, 24),
            CronScheduleBuilder.dailyAtHourAndMinute(hour % 24, 0).inTimeZone(TimeZone.getTimeZone("UTC")),
            CalendarIntervalScheduleBuilder.calendarIntervalSchedule().withIntervalInHours(24));
    var job = JobBuilder.newJob(Plain.class).withIdentity("job").storeDurably().build();
    scheduler.addJob(job, false);
    for (int kind = 0; kind < schedules.size(); kind++) {
      for (int instruction = -1; instruction <= (kind < 2 ? 5 : 2); instruction++) {
        var trigger = TriggerBuilder.newTrigger().withIdentity(kind + "/" + instruction).forJob(job).startAt(start).withSchedule(schedules.get(kind)).build();
        ((OperableTrigger) trigger).setMisfireInstruction(instruction);
        scheduler.scheduleJob(trigger);
      }
    }
    scheduler.start();
    List<? extends Trigger> triggers;
    try {
      Cluster.eventually(() -> scheduler.getTriggersOfJob(job.getKey()).stream().allMatch(each -> each.getNextFireTime().getTime() > now + DAY / 4));
      triggers = scheduler.getTriggersOfJob(job.getKey());
      // Quartz's thread has yet to hand the last firing to the pool.
      Cluster.eventually(() -> triggers.stream().allMatch(each -> each.getPreviousFireTime() == null || ran(each, each.getPreviousFireTime().getTime() + " ") > 0));
    } finally {
      scheduler.shutdown(true);
    }
    return triggers.stream()
        .map(each -> each.getKey() + " ran " + ran(each, "") + ", next in " + (each.getNextFireTime().getTime() - now) / (DAY / 24)
            + (each instanceof SimpleTrigger simple ? ", " + simple.getTimesTriggered() + " of " + simple.getRepeatCount() : ""))
        .sorted()
        .toList();
  }

  private static long ran(Trigger trigger, String slot) {
    return RUNS.stream().filter(run -> run.startsWith(slot) && run.contains(" " + trigger.getKey() + " ")).count();
  }

  private static List<String> runs(Scheduler scheduler) throws Exception {
    RUNS.clear();
    var random = new Random(1);
    var keys = new ArrayList<TriggerKey>();
    for (int i = 0; i < 12; i++) {
      var start = new Date(1_700_000_000_000L + random.nextInt(1000) * 60_000L);
      var trigger =
          (OperableTrigger)
              TriggerBuilder.newTrigger().withIdentity("t" + i).startAt(start).endAt(new Date(start.getTime() + 4 * DAY))
                  .withSchedule(schedule(random)).usingJobData(data(random)).build();
      trigger.setMisfireInstruction(Trigger.MISFIRE_INSTRUCTION_IGNORE_MISFIRE_POLICY);
      if (trigger.getFireTimeAfter(start) != null && trigger.getFireTimeAfter(start).before(trigger.getEndTime())) {
        scheduler.scheduleJob(JobBuilder.newJob(i % 2 == 0 ? Plain.class : Alone.class).withIdentity("j" + i).build(), trigger);
        keys.add(trigger.getKey());
      }
    }
    scheduler.start();
    try {
      for (var key : keys) {
        Cluster.eventually(() -> scheduler.getTriggerState(key) == TriggerState.NONE);
      }
      assertEquals(Set.of(), scheduler.getJobKeys(GroupMatcher.anyJobGroup()));
    } finally {
      scheduler.shutdown(true);
    }
    return RUNS.stream().sorted().toList();
  }

  private static Scheduler quartz(String name) throws Exception {
    try (var connection = CLUSTER.connect();
        var statement = connection.createStatement();
        var script = JobStoreTX.class.getResourceAsStream("tables_postgres.sql")) {
      statement.execute(new String(script.readAllBytes(), UTF_8));
    }
    return Schedulers.make(CLUSTER.databaseUrl(), name, "jobStore.class", JobStoreTX.class.getName(), "scheduler.idleWaitTime", "1000");
  }

  private static void command(String name, Command command) {
    CALLS.put(name, (scheduler, random) -> {
      command.on(scheduler, random);
      return "done";
    });
  }

  private static String answer(Scheduler scheduler, String name, long arguments) {
    try {
      return show(CALLS.get(name).on(scheduler, new Random(arguments)));
    } catch (SchedulerException e) {
      return e.getClass().getName();
    }
  }

  private static String state(Scheduler scheduler) throws SchedulerException {
    var lines = new ArrayList<String>();
    for (var key : scheduler.getJobKeys(GroupMatcher.anyJobGroup())) {
      lines.add(show(scheduler.getJobDetail(key)));
    }
    for (var key : scheduler.getTriggerKeys(GroupMatcher.anyTriggerGroup())) {
      lines.add(show(scheduler.getTrigger(key)) + " " + scheduler.getTriggerState(key));
    }
    lines.add("paused: " + show(scheduler.getPausedTriggerGroups()));
    lines.add("calendars: " + show(scheduler.getCalendarNames()));
    return String.join("\n", lines.stream().sorted().toList());
  }

  private static String show(Object value) {
    if (value instanceof Collection<?> items) {
      return items.stream().map(LikeQuartzTest::show).sorted().toList().toString();
    }
    if (value instanceof JobDetail job) {
      return job.getKey() + " " + job.getJobClass() + " " + job.getDescription() + " " + job.isDurable() + " " + job.requestsRecovery()
          + new TreeMap<>(job.getJobDataMap().getWrappedMap());
    }
    if (value instanceof OperableTrigger trigger) {
      var times = new ArrayList<String>();
      if (trigger.getNextFireTime() != null) {
        TriggerUtils.computeFireTimes(trigger, null, 3).forEach(time -> times.add(show(time)));
      }
      return String.join(" ", trigger.getKey().toString(), trigger.getClass().getSimpleName(), trigger.getJobKey().toString(),
          trigger.getDescription(), trigger.getCalendarName(), trigger.getPriority() + "/" + trigger.getMisfireInstruction(),
          show(trigger.getStartTime()), show(trigger.getEndTime()), show(trigger.getNextFireTime()), show(trigger.getPreviousFireTime()),
          trigger instanceof SimpleTrigger simple ? simple.getTimesTriggered() + " of " + simple.getRepeatCount() : "",
          times.toString(), new TreeMap<>(trigger.getJobDataMap().getWrappedMap()).toString());
    }
    return value instanceof Date time ? Long.toString(time.getTime()) : String.valueOf(value);
  }

  private static String group(Random random) {
    return GROUPS.get(random.nextInt(GROUPS.size()));
  }

  private static JobKey jobKey(Random random) {
    return new JobKey("job " + random.nextInt(2), group(random));
  }

  private static TriggerKey triggerKey(Random random) {
    return new TriggerKey("trigger " + random.nextInt(3), group(random));
  }

  private static <T extends Key<T>> GroupMatcher<T> matcher(Random random) {
    return switch (random.nextInt(6)) {
      case 0 -> GroupMatcher.groupStartsWith("bill");
      case 1 -> GroupMatcher.groupEndsWith("ing");
      case 2 -> GroupMatcher.groupContains("i");
      case 3 -> GroupMatcher.anyGroup();
      default -> GroupMatcher.groupEquals(group(random));
    };
  }

  private static JobDataMap data(Random random) {
    var values = List.<Object>of("text", 41, 0.1f, new UUID(1, 2), IntervalUnit.DAY, new ArrayList<>(List.of(1L, "two")));
    return random.nextBoolean() ? new JobDataMap() : new JobDataMap(Map.of("value", values.get(random.nextInt(values.size()))));
  }

  private static JobDetail job(Random random) {
    return JobBuilder.newJob(random.nextBoolean() ? Plain.class : Alone.class).withIdentity(jobKey(random))
        .withDescription(random.nextBoolean() ? null : "a job").storeDurably(random.nextBoolean()).requestRecovery(random.nextBoolean())
        .usingJobData(data(random)).build();
  }

  private static Trigger trigger(Random random, JobKey job) {
    var start = new Date(YEAR_2100 + random.nextInt(365) * DAY + random.nextInt(1000) * 1000L);
    var trigger =
        (OperableTrigger)
            TriggerBuilder.newTrigger().withIdentity(triggerKey(random)).forJob(job).startAt(start)
                .endAt(random.nextBoolean() ? null : new Date(start.getTime() + 400 * DAY)).withPriority(random.nextInt(10))
                .withDescription(random.nextBoolean() ? null : "a trigger").usingJobData(data(random))
                .modifiedByCalendar(random.nextInt(5) == 0 ? "calendar " + random.nextInt(2) : null).withSchedule(schedule(random)).build();
    trigger.setMisfireInstruction(random.nextInt(4) - 1);
    return trigger;
  }

  private static ScheduleBuilder<?> schedule(Random random) {
    var zone = TimeZone.getTimeZone(random.nextBoolean() ? "Europe/Berlin" : "America/Sao_Paulo");
    return switch (random.nextInt(4)) {
      case 0 -> SimpleScheduleBuilder.simpleSchedule().withIntervalInHours(20 + random.nextInt(9)).withRepeatCount(random.nextInt(6) - 1);
      case 1 -> CronScheduleBuilder.cronSchedule("0 " + random.nextInt(60) + " 2 * * ?").inTimeZone(zone);
      case 2 -> CalendarIntervalScheduleBuilder.calendarIntervalSchedule().withIntervalInDays(1 + random.nextInt(2)).inTimeZone(zone)
          .preserveHourOfDayAcrossDaylightSavings(random.nextBoolean()).skipDayIfHourDoesNotExist(random.nextBoolean());
      default -> DailyTimeIntervalScheduleBuilder.dailyTimeIntervalSchedule().withIntervalInHours(5).onDaysOfTheWeek(2 + random.nextInt(3), 5, 6)
          .startingDailyAt(new TimeOfDay(9, random.nextInt(60), 7)).endingDailyAt(new TimeOfDay(17, 0));
    };
  }
}
