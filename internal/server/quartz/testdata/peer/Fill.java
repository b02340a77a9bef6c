import static org.quartz.CalendarIntervalScheduleBuilder.calendarIntervalSchedule;
import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.DailyTimeIntervalScheduleBuilder.dailyTimeIntervalSchedule;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.SimpleScheduleBuilder.simpleSchedule;
import static org.quartz.TriggerBuilder.newTrigger;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.*;
import java.util.*;
import java.lang.reflect.Proxy;
import org.quartz.*;
import org.quartz.Calendar;
import org.quartz.DateBuilder.IntervalUnit;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.impl.calendar.*;
import org.quartz.spi.OperableTrigger;
import org.quartz.utils.ConnectionProvider;
import org.quartz.utils.DBConnectionManager;

/**
 * Fills a Quartz store at the JDBC URL in args[0]. Each further argument is a zone, which names a scheduler and is the
 * JVM's zone while that is filled. For each trigger it prints the zone, the key and the next 200 times as Quartz gives them.
 */
public class Fill {
    public static class Report implements Job {
        public void execute(JobExecutionContext context) {}
    }

    static final Random RANDOM = new Random(Long.getLong("seed", 1));
    /** Quartz gives up a hundred years from now, and loops for ever if a calendar excludes the time at which it does. */
    static final Date HORIZON = Date.from(Instant.parse("2100-01-01T00:00:00Z"));
    static final int TRIGGERS = Integer.getInteger("triggers", 100);
    static final List<String> CALENDARS = List.of("annual", "cron", "daily", "inverted", "holiday", "monthly", "weekly", "chain");

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setContextClassLoader(Fill.class.getClassLoader());
        Connection db = DriverManager.getConnection(args[0]);
        db.createStatement().execute(new String(Job.class.getResourceAsStream("impl/jdbcjobstore/tables_postgres.sql").readAllBytes()));
        Connection kept = (Connection) Proxy.newProxyInstance(Fill.class.getClassLoader(), new Class<?>[] {Connection.class},
            (proxy, method, arguments) -> method.getName().equals("close") ? null : method.invoke(db, arguments));
        DBConnectionManager.getInstance().addConnectionProvider("db", new ConnectionProvider() {
            public Connection getConnection() throws SQLException { return kept; }
            public void initialize() {}
            public void shutdown() {}
        });
        for (int i = 1; i < args.length; i++) {
            TimeZone.setDefault(TimeZone.getTimeZone(args[i]));
            fill(scheduler(args[i], i == 1));
        }
    }

    static void fill(Scheduler s) throws Exception {
        JobDetail job = newJob(Report.class).withIdentity("report").storeDurably()
            .usingJobData("format", "pdf").usingJobData("a key: =#", " Z\u00fcrich \uD83C\uDF0D\n\\u0041\t").build();
        s.addJob(job, false);
        for (String name : CALENDARS) {
            s.addCalendar(name, calendar(name, null), false, false);
        }
        for (int n = 0; n < TRIGGERS; n++) {
            Date start = start();
            Trigger trigger = newTrigger().withIdentity("t" + n).forJob(job).usingJobData("format", "csv").withSchedule(schedule(n % 4))
                .startAt(start).endAt(RANDOM.nextInt(4) > 0 ? null : new Date(start.getTime() + pick(9, 50, 24 * 9, 24 * 90) * 3_600_000L))
                .modifiedByCalendar(RANDOM.nextBoolean() ? null : pick(CALENDARS.toArray(String[]::new))).build();
            Calendar calendar = trigger.getCalendarName() == null ? null : s.getCalendar(trigger.getCalendarName());
            if (!firesOften((OperableTrigger) trigger, calendar)) {
                continue;
            }
            s.scheduleJob(trigger);
            StringBuilder line = new StringBuilder(s.getSchedulerName() + " " + trigger.getKey());
            OperableTrigger stored = (OperableTrigger) s.getTrigger(trigger.getKey());
            for (int fired = 0; fired < 200 && stored.getNextFireTime() != null && stored.getNextFireTime().before(HORIZON); fired++) {
                line.append(' ').append(stored.getNextFireTime().getTime());
                stored.triggered(calendar);
            }
            System.out.println(line);
        }
        s.shutdown();
    }

    /** Quartz refuses a trigger that never fires, and would search for a century where a calendar leaves it little. */
    static boolean firesOften(OperableTrigger trigger, Calendar calendar) {
        List<Date> times = TriggerUtils.computeFireTimes(trigger, null, 400);
        return times.stream().filter(time -> calendar == null || calendar.isTimeIncluded(time.getTime())).count() * 10 > times.size();
    }

    /** A time not long before a clock change, or at the end of a month. */
    static Date start() {
        ZoneId zone = ZoneId.systemDefault();
        Instant from = Instant.parse(pick("2027-01-01T00:00:00Z", "2027-06-01T00:00:00Z"));
        var change = zone.getRules().nextTransition(from);
        LocalDateTime near = change == null ? LocalDateTime.ofInstant(from, zone) : change.getDateTimeBefore();
        LocalDateTime start = near.minusDays(pick(0, 0, 1, 2, 7, 28)).plusMinutes(pick(-150, -30, 0, 15, 30, 390));
        if (RANDOM.nextInt(6) == 0) {
            start = start.withMonth(1).withDayOfMonth(pick(29, 31));
        }
        return Date.from(start.atZone(zone).toInstant().plusMillis(pick(0, 0, 250)));
    }

    static ScheduleBuilder<?> schedule(int kind) {
        TimeZone zone = pick(TimeZone.getDefault(), TimeZone.getDefault(), TimeZone.getTimeZone(pick("PST", "GMT+5:30")));
        switch (kind) {
            case 0:
                return cronSchedule(pick("0", "0", "15,45") + " " + pick("0", "30", "15", "*/20", "*") + " "
                    + pick("0", "1", "2", "2", "*", "23", "1-4", "*/2") + " "
                    + pick("* * ?", "* * ?", "* * ?", "? * SUN", "? * 2-6", "? * 1L", "L,1-20 * ?")).inTimeZone(zone);
            case 1:
                var simple = simpleSchedule().withIntervalInMilliseconds(pick(1500L, 900_000L, 5_400_000L, 86_400_000L))
                    .withRepeatCount(pick(-1, -1, 0, 7, 120));
                return RANDOM.nextBoolean() ? simple : simple.withMisfireHandlingInstructionNextWithRemainingCount();
            case 2:
                IntervalUnit unit = pick(IntervalUnit.SECOND, IntervalUnit.MINUTE, IntervalUnit.HOUR, IntervalUnit.DAY, IntervalUnit.DAY,
                    IntervalUnit.DAY, IntervalUnit.WEEK, IntervalUnit.WEEK, IntervalUnit.MONTH, IntervalUnit.MONTH, IntervalUnit.YEAR);
                return calendarIntervalSchedule().withInterval(pick(1, 1, 2, 5), unit).inTimeZone(zone)
                    .preserveHourOfDayAcrossDaylightSavings(RANDOM.nextBoolean()).skipDayIfHourDoesNotExist(RANDOM.nextBoolean());
            default:
                var daily = dailyTimeIntervalSchedule().withIntervalInMinutes(pick(7, 45, 90, 300, 1440)).withRepeatCount(pick(-1, -1, 30))
                    .startingDailyAt(new TimeOfDay(pick(0, 0, 1, 2, 8), pick(0, 30), pick(0, 10)));
                if (RANDOM.nextBoolean()) {
                    daily.endingDailyAt(new TimeOfDay(pick(9, 17, 23), 30));
                }
                return RANDOM.nextBoolean() ? daily : daily.onDaysOfTheWeek(pick(Set.of(1), Set.of(2, 3, 4, 5, 6), Set.of(7, 1)));
        }
    }

    static Calendar calendar(String name, Calendar base) throws Exception {
        TimeZone zone = pick(null, null, TimeZone.getTimeZone("Asia/Tokyo"));
        switch (name) {
            case "annual":
                var annual = new AnnualCalendar(base, zone);
                for (int n = 0; n < 40; n++) {
                    annual.setDayExcluded(new GregorianCalendar(2020, RANDOM.nextInt(12), 1 + RANDOM.nextInt(29)), true);
                }
                return annual;
            case "cron":
                return new CronCalendar(base, pick("* * 0-2,22 ? * *", "* 0-29 * ? * SAT,SUN", "0 0 * * * ?"), zone);
            case "daily":
            case "inverted":
                var daily = new DailyCalendar(base, pick("02:30", "01:00", "08:00"), name.equals("daily") ? "10:30" : "22:00:00:500");
                daily.setTimeZone(zone);
                daily.setInvertTimeRange(name.equals("inverted"));
                return daily;
            case "holiday":
                var holidays = new HolidayCalendar(base, zone);
                for (int n = 0; n < 120; n++) {
                    holidays.addExcludedDate(Date.from(Instant.parse("2027-01-01T12:00:00Z").plus(Duration.ofDays(RANDOM.nextInt(500)))));
                }
                return holidays;
            case "monthly":
                var monthly = new MonthlyCalendar(base, zone);
                List.of(1, 15, 29, 31).forEach(day -> monthly.setDayExcluded(day, true));
                return monthly;
            case "weekly":
                return new WeeklyCalendar(base, zone);
            default:
                return calendar("daily", calendar("holiday", calendar("monthly", calendar("annual", null))));
        }
    }

    @SafeVarargs
    static <T> T pick(T... choices) {
        return choices[RANDOM.nextInt(choices.length)];
    }

    static Scheduler scheduler(String name, boolean useProperties) throws SchedulerException {
        Properties p = new Properties();
        p.put("org.quartz.scheduler.instanceName", name);
        p.put("org.quartz.threadPool.threadCount", "1");
        p.put("org.quartz.scheduler.makeSchedulerThreadDaemon", "true");
        p.put("org.quartz.threadPool.makeThreadsDaemons", "true");
        p.put("org.quartz.jobStore.class", "org.quartz.impl.jdbcjobstore.JobStoreTX");
        p.put("org.quartz.jobStore.driverDelegateClass", "org.quartz.impl.jdbcjobstore.PostgreSQLDelegate");
        p.put("org.quartz.jobStore.dataSource", "db");
        p.put("org.quartz.jobStore.useProperties", String.valueOf(useProperties));
        return new StdSchedulerFactory(p).getScheduler();
    }
}
