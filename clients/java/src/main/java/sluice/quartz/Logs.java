package sluice.quartz;

import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.quartz.JobPersistenceException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import sluice.JobLog;

/** Stores what runs have logged. It has transactions of its own, so that no trouble with a line keeps a run from ending. */
final class Logs {
  private static final Logger LOG = LoggerFactory.getLogger(Logs.class);
  /** Is enough for all that a JobLog holds, and bounds a thread that writes on after its run. */
  private static final int MOST_BATCHES = 80;
  private static final int MOST_HELD = 2000;

  private record Line(Run run, JobLog.Entry entry) {}

  private final Database database;
  /** The lines of jobs that another transaction had locked. */
  private List<Line> held = List.of();

  Logs(Database database) {
    this.database = database;
  }

  /** Stores a batch of each run, and no more, since a heartbeat must not wait for a run that never stops writing. */
  void storeSome(List<Run> runs) {
    store(runs, 1);
  }

  void storeAll(List<Run> runs) {
    store(runs, MOST_BATCHES);
  }

  /** Is synchronized to keep each run's lines in order. */
  private synchronized void store(List<Run> runs, int batches) {
    for (int batch = 0; batch < batches; batch++) {
      var lines = new ArrayList<>(held);
      runs.forEach(run -> run.log.take().forEach(entry -> lines.add(new Line(run, entry))));
      if (lines.size() == held.size() && (batch > 0 || held.isEmpty())) {
        return;
      }
      try {
        held = List.of();
        var busy = database.apart(session -> append(session, lines));
        held = lines.stream().filter(line -> busy.contains(line.run().jobId)).limit(MOST_HELD).toList();
      } catch (JobPersistenceException e) {
        LOG.warn("{} lines of jobs' logs are dropped: {}", lines.size(), e.getMessage());
        return;
      }
    }
  }

  private static Set<Long> append(Session session, List<Line> lines) throws SQLException, JobPersistenceException {
    return session.first(
        row -> Firings.ids(row, "busy"),
        "select sluice.log_firings(?, ?, ?, ?::timestamptz[], ?, ?, ?) as busy",
        session.array("int8", Long[]::new, lines, line -> line.run().jobId),
        session.array("int4", Integer[]::new, lines, line -> line.run().attempt),
        session.array("text", String[]::new, lines, line -> line.entry().at().toString()),
        session.array("text", String[]::new, lines, line -> line.entry().level()),
        session.array("text", String[]::new, lines, line -> line.entry().message()),
        session.array("int8", Long[]::new, lines, line -> line.entry().dropped()));
  }
}
