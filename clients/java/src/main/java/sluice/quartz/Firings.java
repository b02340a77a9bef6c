package sluice.quartz;

import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.quartz.Calendar;
import org.quartz.JobKey;
import org.quartz.JobPersistenceException;
import org.quartz.impl.JobDetailImpl;
import org.quartz.spi.SchedulerSignaler;

/** The transactions that begin, keep and end runs. */
final class Firings {
  /** Some runs that have begun, and when to look for more, in milliseconds since 1970. */
  record Batch(List<Run> runs, long nextAt) {}

  /** The registration that starts attempts, and the jobs whose runs should stop. */
  record Standing(int process, Set<Long> over) {}

  private final Database database;
  private final Rows rows;
  private final SchedulerSignaler signaler;
  private final String tenant;
  private final long misfireThreshold;
  private final long heartbeat;

  Firings(Database database, Rows rows, SchedulerSignaler signaler, String tenant, long misfireThreshold, long heartbeat) {
    this.database = database;
    this.rows = rows;
    this.signaler = signaler;
    this.tenant = tenant;
    this.misfireThreshold = misfireThreshold;
    this.heartbeat = heartbeat;
  }

  long heartbeat() {
    return heartbeat;
  }

  /** Fires up to room triggers, of which free can begin at once. If it throws, doubted is given the runs that may have committed. */
  Batch fire(int process, int free, int room, Consumer<Run> doubted) throws JobPersistenceException {
    var made = new ArrayList<Run>();
    try {
      return database
          .apart(
              session -> {
                var pass = new Pass(session).fire(process, free, room);
                made.addAll(pass.runs);
                return pass;
              })
          .finish();
    } catch (Throwable e) {
      made.forEach(doubted);
      throw e;
    }
  }

  /** Takes up to room of the jobs that were handed back, cut off or replayed. */
  List<Run> resume(int process, int room) throws JobPersistenceException {
    return database.apart(session -> new Pass(session).resume(process, room)).finish().runs();
  }

  /** Returns the jobs whose ends could not be recorded yet. */
  Set<Long> end(List<Run> runs) throws JobPersistenceException {
    return database.apart(session -> end(session, runs));
  }

  Standing checkIn(List<Run> runs, boolean reaps) throws JobPersistenceException {
    return database.apart(
        session ->
            session.first(
                row -> new Standing(row.getInt("process"), ids(row, "over")),
                "select * from sluice.check_in_quartz(?, ?, ?, ?, ?)",
                heartbeat,
                session.array("int8", Long[]::new, runs, run -> run.jobId),
                session.array("int4", Integer[]::new, runs, run -> run.attempt),
                reaps));
  }

  private static Set<Long> end(Session session, List<Run> runs) throws SQLException, JobPersistenceException {
    return session.first(
        row -> ids(row, "busy"),
        "select sluice.end_firings(?, ?, ?, ?, ?::jsonb, ?, ?::bytea[]) as busy",
        session.array("int8", Long[]::new, runs, run -> run.jobId),
        session.array("int4", Integer[]::new, runs, run -> run.attempt),
        session.array("text", String[]::new, runs, run -> run.error),
        runs.stream().filter(run -> run.vetoed).map(run -> "\"" + run.jobId + "\":{\"vetoed\":true}").collect(Collectors.joining(",", "{", "}")),
        session.array("text", String[]::new, runs, run -> run.instruction),
        session.array("text", String[]::new, runs, run -> run.data == null ? null : "\\x" + HexFormat.of().formatHex(run.data)));
  }

  private static Set<Long> ids(ResultSet row, String column) throws SQLException {
    return new HashSet<>(List.of((Long[]) row.getArray(column).getArray()));
  }

  /** One transaction's work. */
  private final class Pass {
    private final Session session;
    private final long now = System.currentTimeMillis();
    private final Misfires misfires = new Misfires(misfireThreshold);
    private final Map<String, Calendar> calendars = new HashMap<>();
    private final List<JobPersistenceException> errors = new ArrayList<>();
    private final List<Run> runs = new ArrayList<>();
    private long nextAt = now;

    Pass(Session session) {
      this.session = session;
    }

    Pass fire(int process, int free, int room) throws SQLException, JobPersistenceException {
      var due =
          session.list(
              this::readDue,
              "select (d.trigger).*, (d.detail).* from sluice.lock_due_triggers(?, ?, ?) d",
              now, room);
      var chosen = new ArrayList<Run>();
      var exclusive = new HashSet<JobKey>();
      for (var run : due) {
        if (run == null) {
          continue;
        }
        // A job that keeps its data is not fired ahead, or it would miss what the run before it leaves.
        if (chosen.size() >= (run.job.isPersistJobDataAfterExecution() ? free : room)) {
          break;
        }
        if (!run.isExclusive() || exclusive.add(run.job.getKey())) {
          chosen.add(run);
        }
      }
      if (!chosen.isEmpty()) {
        start(process, chosen);
      }
      if (due.isEmpty()) {
        var next =
            session.first(
                row -> row.getLong(1),
                "select next_fire_time from sluice.quartz_trigger where scheduler = ? and state = 'waiting' and next_fire_time > ? order by 1 limit 1",
                now);
        nextAt = next == null ? Long.MAX_VALUE : next;
      } else if (runs.isEmpty() && misfires.isEmpty() && errors.isEmpty()) {
        nextAt = Long.MAX_VALUE;
      }
      return this;
    }

    Pass resume(int process, int room) throws SQLException, JobPersistenceException {
      session.list(
          this::readResumed,
          "select r.job_id, r.attempt, r.cause, r.fired_at, (r.trigger).*, (r.detail).* from sluice.resume_firings(?, ?, ?, ?) r",
          process, heartbeat, room);
      return this;
    }

    Batch finish() {
      errors.forEach(error -> signaler.notifySchedulerListenersError("A trigger cannot fire.", error));
      misfires.announce(signaler);
      return new Batch(runs, nextAt);
    }

    /** Returns null for a trigger that a misfire has put off, or that cannot fire and is now in the state ERROR. */
    private Run readDue(ResultSet row) throws SQLException {
      try {
        var trigger = rows.trigger(row);
        var calendar = calendar(trigger.getCalendarName());
        if (calendar == null && trigger.getCalendarName() != null) {
          throw new JobPersistenceException("the calendar " + trigger.getCalendarName() + " of " + trigger.getKey() + " is gone: add it again");
        }
        // One that is to fire now does so here. Behind a long backlog it would only misfire again.
        if (misfires.apply(session, trigger, calendar)
            && (trigger.getNextFireTime() == null || trigger.getNextFireTime().getTime() > System.currentTimeMillis())) {
          return null;
        }
        return new Run(rows.job(row), trigger, calendar, false);
      } catch (JobPersistenceException | RuntimeException | LinkageError e) {
        var key = Rows.triggerKey(row);
        errors.add(new JobPersistenceException("the trigger " + key + " is set to ERROR: " + e.getMessage(), e));
        session.update(
            "update sluice.quartz_trigger set state = 'error' where scheduler = ? and trigger_group = ? and trigger_name = ?",
            key.getGroup(), key.getName());
        return null;
      }
    }

    private void start(int process, List<Run> chosen) throws SQLException, JobPersistenceException {
      session.list(
          row -> {
            var run = chosen.get(row.getInt("place") - 1).startedAs(row.getLong("job_id"), 1);
            var data = row.getBytes("job_data");
            if (data != null) {
              ((JobDetailImpl) run.job).setJobDataMap(rows.data(data, run.job.getKey()));
            }
            return runs.add(run);
          },
          "select * from sluice.fire_triggers(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
          tenant, process, heartbeat, now,
          session.array("text", String[]::new, chosen, run -> run.due.getKey().getGroup()),
          session.array("text", String[]::new, chosen, run -> run.due.getKey().getName()),
          session.array("int8", Long[]::new, chosen, run -> Rows.millis(run.fired.getNextFireTime())),
          session.array("int4", Integer[]::new, chosen, run -> Rows.timesTriggered(run.fired)),
          session.array("bool", Boolean[]::new, chosen, Run::isExclusive),
          session.array("text", String[]::new, chosen, run -> Shown.data(run.job.getJobDataMap(), run.due.getJobDataMap())));
    }

    private boolean readResumed(ResultSet row) throws SQLException, JobPersistenceException {
      long jobId = row.getLong("job_id");
      int attempt = row.getInt("attempt");
      var cause = row.getString("cause");
      try {
        var trigger = rows.trigger(row);
        if ("recovery".equals(cause)) {
          trigger = Run.recovering(trigger, jobId, row.getLong("fired_at"));
        }
        return runs.add(new Run(rows.job(row), trigger, calendar(trigger.getCalendarName()), cause != null).startedAs(jobId, attempt));
      } catch (JobPersistenceException | RuntimeException | LinkageError e) {
        return session.finds(
            "select sluice.end_firings(?, array[?::bigint], array[?::integer], array[?::text], '{}', '{delete_if_spent}', '{null}')",
            jobId, attempt, Shown.reason(e));
      }
    }

    private Calendar calendar(String name) throws SQLException, JobPersistenceException {
      if (name != null && !calendars.containsKey(name)) {
        calendars.put(name, rows.calendar(session, name));
      }
      return calendars.get(name);
    }
  }
}
