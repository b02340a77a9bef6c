import static org.quartz.CronScheduleBuilder.cronSchedule;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.SimpleScheduleBuilder.simpleSchedule;
import static org.quartz.TriggerBuilder.newTrigger;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Instant;
import java.util.Date;
import java.util.Properties;
import java.util.TimeZone;
import org.quartz.*;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.impl.calendar.HolidayCalendar;
import org.quartz.spi.OperableTrigger;
import org.quartz.utils.ConnectionProvider;
import org.quartz.utils.DBConnectionManager;

/**
 * Fills a Quartz store at the JDBC URL in args[0]. For each trigger that can be
 * imported, it prints the key and the next fire times as Quartz computes them.
 */
public class Fill {
    public static class Report implements Job {
        public void execute(JobExecutionContext context) {}
    }

    @DisallowConcurrentExecution
    public static class Ledger extends Report {}

    static final Date START = Date.from(Instant.parse("2090-01-01T00:00:00.250Z"));

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setContextClassLoader(Fill.class.getClassLoader());
        DBConnectionManager.getInstance().addConnectionProvider("db", new ConnectionProvider() {
            public Connection getConnection() throws SQLException { return DriverManager.getConnection(args[0]); }
            public void initialize() {}
            public void shutdown() {}
        });
        try (Connection db = DriverManager.getConnection(args[0])) {
            db.createStatement().execute(new String(
                Job.class.getResourceAsStream("impl/jdbcjobstore/tables_postgres.sql").readAllBytes()));
        }

        Scheduler s = scheduler("properties", true);
        JobDetail report = newJob(Report.class).withIdentity("report").storeDurably()
            .usingJobData("format", "pdf").usingJobData("a key: =#", " Zürich \uD83C\uDF0D\n\\u0041\t").build();
        JobDetail ledger = newJob(Ledger.class).withIdentity("ledger").storeDurably().build();
        s.addJob(report, false);
        s.addJob(ledger, false);
        s.addCalendar("holidays", new HolidayCalendar(), false, false);

        add(s, trigger("nightly", report).withPriority(9).usingJobData("format", "csv").withSchedule(
            cronSchedule("0 30 4 ? * 2-6").inTimeZone(TimeZone.getTimeZone("Europe/Berlin")).withMisfireHandlingInstructionDoNothing()));
        add(s, trigger("offset", ledger).withSchedule(
            cronSchedule("0 0 9 LW * ?").inTimeZone(TimeZone.getTimeZone("GMT+5:30")).withMisfireHandlingInstructionIgnoreMisfires()));
        add(s, trigger("pacific", ledger).endAt(Date.from(Instant.parse("2090-03-01T00:00:00Z"))).withSchedule(
            cronSchedule("0 0 9 ? * 6#3").inTimeZone(TimeZone.getTimeZone("PST"))));
        add(s, trigger("thrice", report).withSchedule(simpleSchedule().withIntervalInSeconds(90).withRepeatCount(2)));
        add(s, trigger("once", report));
        s.scheduleJob(trigger("paused", report).withSchedule(simpleSchedule().withIntervalInHours(1).repeatForever()).build());
        s.pauseTrigger(TriggerKey.triggerKey("paused", "billing"));
        s.scheduleJob(trigger("workdays", report).modifiedByCalendar("holidays").withSchedule(cronSchedule("0 0 9 * * ?")).build());
        s.scheduleJob(trigger("monthly", report).withSchedule(
            CalendarIntervalScheduleBuilder.calendarIntervalSchedule().withIntervalInMonths(1)).build());
        s.shutdown();

        s = scheduler("serialised", false);
        JobDetail bare = newJob(Report.class).withIdentity("bare").storeDurably().build();
        JobDetail laden = newJob(Report.class).withIdentity("laden").storeDurably().usingJobData("pages", 0).build();
        s.addJob(bare, false);
        s.addJob(laden, false);
        add(s, trigger("bare", bare).withSchedule(simpleSchedule().withIntervalInHours(24).repeatForever()));
        s.scheduleJob(trigger("laden", laden).build());
        s.shutdown();
    }

    static TriggerBuilder<Trigger> trigger(String name, JobDetail job) {
        return newTrigger().withIdentity(name, "billing").forJob(job).startAt(START);
    }

    static void add(Scheduler s, TriggerBuilder<?> builder) throws SchedulerException {
        Trigger trigger = builder.build();
        s.scheduleJob(trigger);
        System.out.print(trigger.getKey());
        for (Date time : TriggerUtils.computeFireTimes((OperableTrigger) trigger, null, 5)) {
            System.out.print(" " + time.getTime());
        }
        System.out.println();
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
