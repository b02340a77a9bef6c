import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicLong;
import org.quartz.*;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.impl.jdbcjobstore.JobStoreTX;
import org.quartz.utils.DBConnectionManager;

/**
 * Quartz as a worker process of the benchmark. The protocol is in worker.go.
 *
 * <p>A job is a one-shot trigger of one durable Quartz job, which is the least that Quartz can store for it.
 */
public class Worker implements Job {
    static final AtomicLong calls = new AtomicLong();
    static final LinkedBlockingQueue<Double> delays = new LinkedBlockingQueue<>();
    static final JobDetail job = JobBuilder.newJob(Worker.class).withIdentity("noop").storeDurably().build();

    @Override
    public void execute(JobExecutionContext context) {
        String sent = context.getTrigger().getDescription();
        if (sent != null) {
            delays.add((System.nanoTime() - Long.parseLong(sent)) / 1e6);
        }
        calls.incrementAndGet();
    }

    /** A backlog is late by nature, and must not go through misfire handling. */
    static TriggerBuilder<SimpleTrigger> trigger() {
        return TriggerBuilder.newTrigger().forJob(job).startNow()
            .withSchedule(SimpleScheduleBuilder.simpleSchedule().withMisfireHandlingInstructionIgnoreMisfires());
    }

    static Scheduler open(JsonObject spec) throws SchedulerException {
        URI url = URI.create(spec.get("url").getAsString());
        String[] login = url.getUserInfo().split(":", 2);
        Properties p = new Properties();
        p.put("org.quartz.scheduler.instanceId", spec.get("name").getAsString());
        p.put("org.quartz.jobStore.class", JobStoreTX.class.getName());
        p.put("org.quartz.jobStore.driverDelegateClass", "org.quartz.impl.jdbcjobstore.PostgreSQLDelegate");
        p.put("org.quartz.jobStore.dataSource", "db");
        p.put("org.quartz.dataSource.db.provider", "hikaricp");
        p.put("org.quartz.dataSource.db.driver", "org.postgresql.Driver");
        p.put("org.quartz.dataSource.db.URL", "jdbc:postgresql://" + url.getHost() + (url.getPort() < 0 ? "" : ":" + url.getPort())
            + url.getRawPath() + (url.getRawQuery() == null ? "" : "?" + url.getRawQuery()));
        p.put("org.quartz.dataSource.db.user", login[0]);
        p.put("org.quartz.dataSource.db.password", login.length > 1 ? login[1] : "");
        spec.getAsJsonObject("tuning").asMap().forEach((name, value) -> p.put("org.quartz." + name, value.getAsString()));
        return new StdSchedulerFactory(p).getScheduler();
    }

    static void install(Scheduler scheduler) throws Exception {
        if (scheduler.getMetaData().getJobStoreClass() == JobStoreTX.class) {
            try (var script = JobStoreTX.class.getResourceAsStream("tables_postgres.sql");
                 var connection = DBConnectionManager.getInstance().getConnection("db")) {
                connection.createStatement().execute(new String(script.readAllBytes(), StandardCharsets.UTF_8));
            }
        }
        scheduler.addJob(job, false);
    }

    static void seed(Scheduler scheduler, int n) throws SchedulerException {
        var triggers = new HashSet<Trigger>();
        while (triggers.size() < n) {
            triggers.add(trigger().build());
        }
        scheduler.scheduleJob(job, triggers, true);
    }

    /** Returns the milliseconds that it takes to store a reminder, which it deletes again so that the store keeps its size. */
    static double timeScheduling(Scheduler scheduler) throws SchedulerException {
        String name = UUID.randomUUID().toString();
        JobDetail reminder = JobBuilder.newJob(Worker.class).withIdentity(name).build();
        Trigger trigger = TriggerBuilder.newTrigger().withIdentity(name).startAt(DateBuilder.futureDate(2, DateBuilder.IntervalUnit.DAY)).build();
        long began = System.nanoTime();
        scheduler.scheduleJob(reminder, trigger);
        double took = (System.nanoTime() - began) / 1e6;
        if (!scheduler.deleteJob(reminder.getKey())) {
            throw new IllegalStateException("the reminder was not stored");
        }
        return took;
    }

    public static void main(String[] args) throws Exception {
        // Quartz's threads would keep the process alive.
        Thread.currentThread().setUncaughtExceptionHandler((thread, e) -> {
            e.printStackTrace();
            System.exit(1);
        });
        JsonObject spec = JsonParser.parseString(System.getenv("SLUICE_BENCH_WORKER")).getAsJsonObject();
        Scheduler scheduler = open(spec);
        if (spec.get("install").getAsBoolean()) {
            install(scheduler);
        }
        seed(scheduler, spec.get("seed").getAsInt());

        System.out.println("[]");
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            List<Number> answer = new ArrayList<>();
            switch (line) {
                case "start" -> scheduler.start();
                case "enqueue" -> scheduler.scheduleJob(trigger().withDescription(Long.toString(System.nanoTime())).build());
                case "schedule" -> answer.add(timeScheduling(scheduler));
                case "calls" -> answer.add(calls.get());
                case "delays" -> delays.drainTo(answer);
                default -> throw new IllegalArgumentException("unknown command " + line);
            }
            System.out.println(answer);
        }
        scheduler.shutdown(true);
    }
}
