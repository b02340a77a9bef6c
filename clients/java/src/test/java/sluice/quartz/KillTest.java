package sluice.quartz;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.SimpleScheduleBuilder.simpleSchedule;
import static org.quartz.TriggerBuilder.newTrigger;
import static sluice.Cluster.eventually;

import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.quartz.DisallowConcurrentExecution;
import org.quartz.Job;
import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.Trigger;
import org.quartz.TriggerKey;
import sluice.Cluster;

/** Two JVMs share a scheduler. One of them is killed in the middle of runs, and so is the node. */
public class KillTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();

  /** Notes its run. In the JVM that is to be killed, it hangs if its data says so. */
  public static class Noting implements Job {
    @Override
    public void execute(JobExecutionContext context) throws JobExecutionException {
      try {
        var trigger = context.isRecovering() ? context.getRecoveringTriggerKey() : context.getTrigger().getKey();
        long id =
            App.call(
                "insert into run (job, trigger, slot, recovering) values (?, ?, ?, ?) returning id",
                context.getJobDetail().getKey().getName(), trigger.getName(), context.getScheduledFireTime().getTime(), context.isRecovering());
        Thread.sleep(App.doomed && context.getMergedJobDataMap().containsKey("hangs") ? Long.MAX_VALUE : 30);
        App.call("update run set ended = clock_timestamp() where id = ? returning id", id);
      } catch (SQLException | InterruptedException e) {
        throw new JobExecutionException(e);
      }
    }
  }

  @DisallowConcurrentExecution
  public static final class Alone extends Noting {}

  public static final class App {
    private static Connection connection;
    private static boolean doomed;

    private App() {}

    public static void main(String[] arguments) throws Exception {
      connection = Schedulers.connect(arguments[0]);
      doomed = Boolean.parseBoolean(arguments[1]);
      Schedulers.make(arguments[0], "shared", "jobStore.heartbeat", "5000", "threadPool.threadCount", "8").start();
      System.in.transferTo(System.out); // It ends with the test's JVM.
      System.exit(0);
    }

    private static synchronized long call(String sql, Object... values) throws SQLException {
      try (var statement = connection.prepareStatement(sql)) {
        for (int i = 0; i < values.length; i++) {
          statement.setObject(i + 1, values[i]);
        }
        try (var row = statement.executeQuery()) {
          row.next();
          return row.getLong(1);
        }
      }
    }
  }

  @Test
  void noSlotFiresTwiceAndANonConcurrentJobNeverOverlaps() throws Exception {
    try (var connection = CLUSTER.connect();
        var statement = connection.createStatement()) {
      statement.execute(
          "create table run (id serial, job text, trigger text, slot bigint, recovering boolean,"
              + " began timestamptz default clock_timestamp(), ended timestamptz)");
    }
    var admin = Schedulers.make(CLUSTER.databaseUrl(), "shared");
    var doomed = launch(true);
    Process survivor = null;
    try {
      admin.scheduleJob(newJob(Noting.class).withIdentity("recovers").requestRecovery().usingJobData("hangs", true).build(),
          newTrigger().withIdentity("recovers").build());
      admin.scheduleJob(newJob(Noting.class).withIdentity("dropped").usingJobData("hangs", true).build(), newTrigger().withIdentity("dropped").build());
      admin.scheduleJob(newJob(Alone.class).withIdentity("stuck").usingJobData("hangs", true).build(), often("stuck", "stuck"));
      awaitRuns("ended is null", 3);
      admin.scheduleJob(newJob(Noting.class).withIdentity("ticks").build(), often("ticks", "ticks"));
      admin.scheduleJob(newJob(Alone.class).withIdentity("alone").build(), often("alone 1", "alone"));
      admin.scheduleJob(often("alone 2", "alone"));
      survivor = launch(false);
      awaitRuns("job = 'alone'", 40);

      CLUSTER.killNode();
      awaitRuns("job = 'ticks' and began > '" + now() + "'", 3);
      doomed.destroyForcibly().waitFor();
      var killedAt = now();
      CLUSTER.startNode();
      awaitRuns("job = 'recovers' and recovering and ended is not null", 1);
      awaitRuns("job = 'stuck' and ended is not null", 2);
      awaitRuns("job = 'alone' and began > '" + killedAt + "'", 5);
      eventually(() -> !admin.checkExists(new TriggerKey("dropped")) && !admin.checkExists(new TriggerKey("recovers")));

      assertEquals(List.of(), CLUSTER.column("select trigger from run where not recovering group by trigger, slot having count(*) > 1"));
      assertEquals(List.of("recovers"), CLUSTER.column("select trigger from run where recovering"));
      assertEquals(List.of("1"), CLUSTER.column("select count(distinct slot) from run where job = 'recovers'"));
      assertEquals(List.of(), CLUSTER.column(
          "select a.job from run a join run b on a.job = b.job and a.id < b.id"
              + " where a.job in ('alone', 'stuck') and b.began < coalesce(a.ended, ?::timestamptz)", killedAt));
      var reason = CLUSTER.column("select reason from sluice.jobs where schedule = 'DEFAULT.dropped' and state = 'faulted'").get(0);
      assertTrue(reason.contains("does not request recovery"), reason);
    } finally {
      doomed.destroyForcibly().waitFor();
      if (survivor != null) {
        survivor.destroyForcibly().waitFor();
      }
      admin.shutdown();
    }
  }

  private static Trigger often(String name, String job) {
    return newTrigger().withIdentity(name).forJob(job).withSchedule(simpleSchedule().withIntervalInMilliseconds(100).repeatForever()).build();
  }

  private static Process launch(boolean doomed) throws Exception {
    var java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    return new ProcessBuilder(
            java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", System.getProperty("java.class.path"), App.class.getName(),
            CLUSTER.databaseUrl(), Boolean.toString(doomed))
        .redirectOutput(ProcessBuilder.Redirect.DISCARD)
        .redirectError(ProcessBuilder.Redirect.INHERIT)
        .start();
  }

  private static String now() throws SQLException {
    return CLUSTER.column("select clock_timestamp()").get(0);
  }

  private static void awaitRuns(String condition, int count) throws Exception {
    eventually(() -> CLUSTER.column("select id from run where " + condition).size() >= count);
  }
}
