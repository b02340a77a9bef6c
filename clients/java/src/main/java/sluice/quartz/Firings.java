package sluice.quartz;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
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
import org.quartz.TriggerKey;
import org.quartz.impl.JobDetailImpl;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.SchedulerSignaler;

/** The transactions that begin, keep and end runs. */
final class Firings {
  private static final long RESUME_EVERY_NANOS = MILLISECONDS.toNanos(400);
  private static final int MOST_PASSED_OVER = 250;
  private static final String DUE = "select (d.trigger).*, (d.detail).*, d.blocked from sluice.lock_due_triggers(?, ?, ?, ?) d";

  /**
   * What a turn did.
   *
   * @param busy the jobs whose ends could not be recorded yet
   * @param runs those that are to begin
   * @param nextAt when to look for more, in milliseconds since 1970
   */
  record Turn(Set<Long> busy, List<Run> runs, long nextAt) {}

  /** The registration that starts attempts, and the jobs whose runs should stop. */
  record Standing(int process, Set<Long> over) {}

  @FunctionalInterface
  private interface Task {
    void run(Pass pass) throws SQLException, JobPersistenceException;
  }

  private final Database database;
  private final Rows rows;
  private final SchedulerSignaler signaler;
  private final String tenant;
  private final long misfireThreshold;
  private final long heartbeat;

  // What one turn leaves for the next. Only the firing thread takes turns.
  private long resumeAt = System.nanoTime();
  /** The last turn met misfires. This one skips the rest of them, so that a great many do not make the other triggers late too. */
  private boolean onTimeOnly;
  /** How many more triggers to read than can fire, since so many of the last were parked, put off or in error. */
  private int spare;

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

  /**
   * Records the runs that have ended and takes up to room more, in one transaction. Unless it fires, it takes only jobs that wait.
   * If it throws, doubted is given those that it fired, since they may have committed.
   */
  Turn turn(int process, List<Run> ended, int room, boolean fires, Consumer<Run> doubted) throws JobPersistenceException {
    return take(
        ended,
        doubted,
        pass -> {
          if (room > 0 && !pass.resume(process, room) && fires) {
            pass.fire(process, room);
          }
        });
  }

  /** Returns the triggers that would fire next if it were that late, but for those that are taken. It fires none. */
  List<OperableTrigger> foresee(long dueBy, int most, Set<TriggerKey> taken) throws JobPersistenceException {
    var next = new ArrayList<OperableTrigger>();
    take(
        List.of(),
        run -> {},
        pass -> {
          next.clear();
          pass.foresee(dueBy, most, taken);
          pass.chosen.forEach(run -> next.add(run.due));
        });
    return next;
  }

  /** Fires a trigger that was foreseen, whether it is due or not. Returns no run if it has changed or is blocked. */
  List<Run> fire(int process, OperableTrigger trigger, Consumer<Run> doubted) throws JobPersistenceException {
    return take(List.of(), doubted, pass -> pass.fire(process, trigger)).runs();
  }

  private Turn take(List<Run> ended, Consumer<Run> doubted, Task task) throws JobPersistenceException {
    var fired = new ArrayList<Run>();
    try {
      return database
          .apart(
              session -> {
                var pass = new Pass(session, ended.isEmpty() ? Set.of() : end(session, ended));
                task.run(pass);
                if (!pass.chosen.isEmpty()) {
                  fired.addAll(pass.runs);
                }
                return pass;
              })
          .finish();
    } catch (Throwable e) {
      fired.forEach(doubted);
      throw e;
    }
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

  static Set<Long> ids(ResultSet row, String column) throws SQLException {
    return new HashSet<>(List.of((Long[]) row.getArray(column).getArray()));
  }

  /** One transaction's work. */
  private final class Pass {
    private final Session session;
    private final long now = System.currentTimeMillis();
    private final Misfires misfires = new Misfires(misfireThreshold);
    private final Map<String, Calendar> calendars = new HashMap<>();
    private final List<JobPersistenceException> errors = new ArrayList<>();
    private final Set<Long> busy;
    private final List<Run> chosen = new ArrayList<>();
    private final Set<JobKey> exclusive = new HashSet<>();
    private final List<TriggerKey> blocked = new ArrayList<>();
    private final List<Run> runs = new ArrayList<>();
    private long nextAt = Long.MAX_VALUE;

    Pass(Session session, Set<Long> busy) {
      this.session = session;
      this.busy = busy;
    }

    /** Takes jobs that were handed back, cut off or replayed, and says whether there were any. */
    boolean resume(int process, int room) throws SQLException, JobPersistenceException {
      if (System.nanoTime() - resumeAt < 0) {
        return false;
      }
      var sql = "select r.job_id, r.attempt, r.cause, r.fired_at, (r.trigger).*, (r.detail).* from sluice.resume_firings(?, ?, ?, ?) r";
      if (session.list(this::readResumed, sql, process, heartbeat, room).isEmpty()) {
        resumeAt = System.nanoTime() + RESUME_EVERY_NANOS;
        return false;
      }
      nextAt = now;
      return true;
    }

    void fire(int process, int room) throws SQLException, JobPersistenceException {
      var passes =
          session.list(
              row -> chosen.size() < room && !choose(row),
              DUE, onTimeOnly ? misfires.missedBefore() : Long.MIN_VALUE, now, onTimeOnly ? room : room + spare);
      int passedOver = Collections.frequency(passes, true);
      if (!blocked.isEmpty()) {
        Definitions.park(session, blocked);
      }
      if (!chosen.isEmpty()) {
        start(process);
      }
      nextAt = onTimeOnly || passedOver > 0 || !runs.isEmpty() ? now : nextTime();
      if (!onTimeOnly) {
        spare = Math.min(2 * passedOver, MOST_PASSED_OVER);
      }
      onTimeOnly = !onTimeOnly && !misfires.isEmpty();
    }

    /** Parks nothing, since what is parked counts as due. */
    void foresee(long dueBy, int most, Set<TriggerKey> taken) throws SQLException, JobPersistenceException {
      session.list(
          row -> chosen.size() < most && !taken.contains(Rows.triggerKey(row)) && choose(row),
          DUE, Long.MIN_VALUE, dueBy, Math.min(most, MOST_PASSED_OVER) + taken.size() + MOST_PASSED_OVER);
    }

    void fire(int process, OperableTrigger trigger) throws SQLException, JobPersistenceException {
      session.list(
          this::choose,
          "select *, false as blocked from sluice.quartz_trigger t join sluice.quartz_job_detail d using (scheduler, job_group, job_name)"
              + " where scheduler = ? and trigger_group = ? and trigger_name = ? and next_fire_time = ? and state = 'waiting'"
              + " for no key update of t skip locked for key share of d skip locked",
          trigger.getKey().getGroup(), trigger.getKey().getName(), trigger.getNextFireTime().getTime());
      if (!chosen.isEmpty()) {
        start(process);
      }
    }

    Turn finish() {
      errors.forEach(error -> signaler.notifySchedulerListenersError("A trigger cannot fire.", error));
      misfires.announce(signaler);
      return new Turn(busy, runs, nextAt);
    }

    /** Says whether a due trigger is to fire. */
    private boolean choose(ResultSet row) throws SQLException {
      if (row.getBoolean("blocked") || exclusive.contains(Rows.jobKey(row))) {
        blocked.add(Rows.triggerKey(row));
        return false;
      }
      var run = readDue(row);
      if (run == null) {
        return false;
      }
      if (run.isExclusive()) {
        exclusive.add(run.job.getKey());
      }
      return chosen.add(run);
    }

    private long nextTime() throws SQLException, JobPersistenceException {
      var next =
          session.first(
              row -> row.getLong(1),
              "select next_fire_time from sluice.quartz_trigger where scheduler = ? and next_fire_time > ?"
                  + " and state = 'waiting' and parked_for is distinct from next_fire_time order by 1 limit 1",
              now);
      return next == null ? Long.MAX_VALUE : next;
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

    private void start(int process) throws SQLException, JobPersistenceException {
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
